"""The tags that hfsweep writes to MLflow. Their names are stored data."""

ROLE, FORMER = "role", "former"
WON = "hfsweep.won"  # on the model of a run that no longer wins
TRIAL, KEY, WINS, SUPERSEDED = "trial_id", "hfsweep.key", "winner", "superseded"
CONTENT, CURVES, SCORES = "hfsweep.content", "hfsweep.curves_until", "hfsweep.scores"
TRAINING = "hfsweep.training"  # when its trial's training finished
NOTE = "mlflow.note.content"
OUR_NOTE = "mlflow.hfsweep.note"  # what we last wrote there; the UI hides tags with this prefix
OUR_FILES = "mlflow.hfsweep.files"  # on the summary: a short hash of each file name that we wrote
STORE = "hfsweep.store"  # the id of the store that made a run or an experiment
SWEEP_OF = "hfsweep.sweep_of.{}".format  # on an experiment, by a store's id: its sweep's name
SUMMARY = "summary"  # the summary run's value of TRIAL
