"""One run: wires a config to the data, the step and the folder. The config goes no deeper."""
