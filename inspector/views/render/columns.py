"""The columns that several tables have."""

from inspector_widgets.sections import Column, Tone

STATUS, METHOD = Column("status", "Status", "status"), Column("method", "Method", "code")
INSTRUCTION, RUN = Column("instruction", "Instruction", "integer"), Column("run", "Run", "integer")
OPERATOR, MODULE = Column("op", "Operator", "code"), Column("module", "Module", "code")
SOURCE, BACKEND = Column("source", "Source", "source"), Column("backend", "Backend")
OWN_ERROR, ALLOWANCE = Column("own_rel_l2", "Own error", "error"), Column("allowance", "Allowance", "error")
ACCUMULATED, SHARE = Column("rel_l2", "Accumulated", "error"), Column("share", "Share", "percent", bar=True)
TONES: dict[str, Tone] = {"match": "good", "diverged": "bad", "inconclusive": "warning"}
