"""The cache's schema, as ordered steps. Add new steps at the end; a released step never changes."""

from sqlite_utils import Database, Migrations

APPLICATION_ID = 0x4548524E  # "EHRN"
SCHEMA_VERSION = 1
"""The number of steps below."""

migrations = Migrations("edge_heron")


@migrations()
def m001_answers_and_verdicts(db: Database) -> None:
    for statement in _FIRST_SCHEMA.split(";"):  # not executescript(), which commits first
        db.execute(statement)


_FIRST_SCHEMA = """
CREATE TABLE rubrics (
    benchmark TEXT NOT NULL,        -- a hash of the benchmark's whole text
    category TEXT NOT NULL,
    role TEXT NOT NULL,
    prompt TEXT NOT NULL,
    PRIMARY KEY (benchmark, category)
);
CREATE TABLE questions (
    benchmark TEXT NOT NULL,
    question_id TEXT NOT NULL,
    image TEXT NOT NULL,
    text TEXT NOT NULL,
    category TEXT NOT NULL,
    subcategory TEXT,
    context TEXT NOT NULL,
    reference TEXT NOT NULL,
    reference_id TEXT NOT NULL,
    PRIMARY KEY (benchmark, question_id),
    FOREIGN KEY (benchmark, category) REFERENCES rubrics
);
CREATE TABLE answers (
    key TEXT NOT NULL PRIMARY KEY,  -- a hash of weights, image bytes, prompt and settings
    text TEXT NOT NULL,
    details TEXT NOT NULL           -- JSON: tokens, timings and backend, or the imported row
);
CREATE TABLE runs (
    name TEXT NOT NULL PRIMARY KEY,
    benchmark TEXT NOT NULL,
    benchmark_name TEXT NOT NULL,
    fingerprint TEXT NOT NULL,      -- of the model, or 'imported'
    model TEXT NOT NULL,            -- JSON
    settings TEXT NOT NULL          -- JSON
);
CREATE TABLE run_answers (
    run TEXT NOT NULL REFERENCES runs,
    question_id TEXT NOT NULL,
    answer TEXT NOT NULL REFERENCES answers,
    prompt TEXT NOT NULL,           -- a hash of the messages that a judge is sent
    PRIMARY KEY (run, question_id)
);
CREATE INDEX run_answers_by_prompt ON run_answers (prompt);
CREATE TABLE judges (
    key TEXT NOT NULL PRIMARY KEY,  -- a hash of the next three
    name TEXT NOT NULL,
    endpoint TEXT NOT NULL,         -- a URL without credentials, or 'imported'
    parameters TEXT NOT NULL        -- JSON
);
CREATE TABLE default_judges (
    endpoint TEXT NOT NULL PRIMARY KEY,
    judge TEXT NOT NULL REFERENCES judges,
    gone INTEGER NOT NULL           -- 1 once the endpoint has stopped serving it
);
CREATE TABLE verdicts (
    id TEXT NOT NULL PRIMARY KEY,   -- a hash of the row
    judge TEXT NOT NULL REFERENCES judges,
    prompt TEXT NOT NULL,
    run TEXT NOT NULL,              -- '' serves any run, and an imported verdict only its own
    attempt INTEGER NOT NULL,
    status TEXT NOT NULL,           -- marked, failed, or unanswered (the next sync asks again)
    reference_mark REAL,
    answer_mark REAL,
    content TEXT,                   -- what the judge wrote
    error TEXT,
    raw TEXT NOT NULL,              -- the reply's whole body, or the imported row
    model TEXT,                     -- as the reply names it
    input_tokens INTEGER,
    output_tokens INTEGER,
    CHECK ((status = 'marked') = (reference_mark IS NOT NULL AND answer_mark IS NOT NULL))
);
CREATE INDEX verdicts_by_prompt ON verdicts (prompt, judge)
"""
