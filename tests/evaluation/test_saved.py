import json

import numpy as np
import pytest

CLEAN = "true_label,pred_label,confidence\n1,1,0.95\n2,0,1.0\n"


@pytest.fixture
def score(cli, tmp_path):
    def run(text=None, **arrays):
        path = tmp_path / ("p.npz" if arrays else "p.csv")
        np.savez(path, **arrays) if arrays else path.write_bytes(
            text if isinstance(text, bytes) else text.encode()
        )
        status, out, err = cli("score", path, "--json")
        return json.loads(out) if status == 0 else (status, err)

    return run


def test_logits_are_not_taken_for_probabilities(score):
    assert score(logits=[[0.2, 0.8]], labels=[1])["ece"] == pytest.approx(0.354344, abs=1e-6)
    assert score(probs=[[0.2, 0.8]], labels=[1])["ece"] == pytest.approx(0.2)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffMy model\r\n\r\nTrue Label; Pred Label; CONFIDENCE;\r\n"
        "1;1,0;0,95;\r\n;;;\r\n2;0;1;\r\n",
        "confidence (%)\tpred_label\ttrue_label\n95\tCat\tcat\n100\tcat\tdog\n",
        'true_label,pred_label,confidence\n1,1,"95%"\n2,0,100%\n',
        "label,p0,p1\n0,0.95,0.05\n0,0,1\n",
        "label,dog,cat\nCat,0.05,0.95\ndog,0,1\n",
        "id,label,prob_cat,prob_dog\n7,cat,0.95,0.05\n8,cat,0,1\n",
        "label,cat,dog\n0,0.95,0.05\n0,0,1\n",
        "label,1,0\n0,0.05,0.95\n0,1,0\n",
    ],
)
def test_a_csv_as_people_save_it(score, text):
    scores = score(text)
    assert (scores["count"], scores["accuracy"], scores["ece"]) == (2, 0.5, pytest.approx(0.475))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"text": CLEAN.replace("0.95", "95")}, "line 2: confidence must be from 0 to 1"),
        ({"text": CLEAN.replace("0.95", "0,95")}, "line 2: it has more cells"),
        ({"text": CLEAN.replace("1.0", "")}, "line 3: confidence should be a number"),
        ({"text": CLEAN.encode("utf-16")}, "UTF-8"),
        ({"text": "a,b\n1,2\n"}, "no header line"),
        ({"text": "label,a,b\n0,2.5,-1\n"}, "sum to 1"),
        ({"text": "label,a,b\nc,0.5,0.5\n"}, "none of the classes"),
        ({"probs": [[2.0, 1.0]], "labels": [0]}, "must be named `logits`"),
        ({"logits": [[2.0, 1.0]], "labels": [2]}, "from 0 to 1"),
        ({"logits": [[np.nan, 1.0]], "labels": [0]}, "finite"),
        ({"logits": [[2.0, 1.0]], "labels": [0, 1]}, "labels [image]"),
        ({"logits": np.array([None]), "labels": [0]}, "plain numbers"),
        ({"outputs": [1]}, "It has: outputs"),
    ],
)
def test_bad_predictions_are_refused_with_the_cause(score, content, cause):
    status, message = score(**content)
    assert status == 2 and cause in message
