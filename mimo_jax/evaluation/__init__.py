"""From a trained run and its `EvalSet`s, or from saved predictions, to scores and figures."""
