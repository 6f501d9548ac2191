"""A local model as a judge. It gets the usual request, and a schema holds its reply to the form."""

import json

from edge_heron.engines.engine import Engine
from edge_heron.files.schemas import read_schema
from edge_heron.jobs.ask import CutOffError, QuestionError, ask_one
from edge_heron.judge.prompt import verdict_request
from edge_heron.records.decoding import Decoding
from edge_heron.records.judges import LOCAL, Judge, Marks, Verdict
from edge_heron.records.questions import Question
from edge_heron_models.hashing import content_key

_LONGEST_REPLY = 1024  # as for a served judge; a reply takes about 20 tokens unless the model reasons first
_CUT_OFF = "the judge reached its token limit before it gave marks"
_MARK = {"type": "integer", "minimum": 1, "maximum": 10}
_MARKS = {
    "assistant_1": _MARK | {"description": "the first assistant's mark, from 1 to 10"},
    "assistant_2": _MARK | {"description": "the second assistant's mark, from 1 to 10"},
}
_YES_OR_NO = {"verdict": {"enum": ["yes", "no"]}}


class LocalJudge:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        weights = content_key(engine.identity.fingerprint, engine.revision)[:16]
        self.judge = Judge(engine.identity.label, LOCAL, {"weights": weights})

    def verdict(self, question: Question, answer: str, settles: bool) -> Verdict:
        fields = _YES_OR_NO if settles else _MARKS
        schema = read_schema({"type": "object", "properties": fields, "required": list(fields)})
        judge = self.judge.settling() if settles else self.judge
        system, user = (each["content"] for each in verdict_request(judge, question, answer)["messages"])
        decoding = Decoding(_LONGEST_REPLY, system=system, schema=schema)
        try:
            text = ask_one(self._engine, [], user, decoding).text
        except QuestionError as error:
            why = _CUT_OFF if isinstance(error, CutOffError) else str(error)
            return Verdict("failed", "", error=why, model=judge.name, cost_usd=0.0)
        said = json.loads(text)
        marks = Marks(1, int(said["verdict"] == "yes")) if settles else Marks(*said.values())
        return Verdict("marked", text, marks, text, model=judge.name, cost_usd=0.0)
