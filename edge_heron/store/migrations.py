"""The cache's schema, as ordered steps. Add new steps at the end; a released step never changes.

These change only the tables. `repairs` then corrects what the rows hold.
"""

from sqlite_utils import Database, Migrations

from edge_heron.store.sweeps import sweeps_of_schema_1

APPLICATION_ID = 0x4548524E  # "EHRN"
SCHEMA_VERSION = 4
"""The number of steps below."""

migrations = Migrations("edge_heron")


@migrations()
def m001_answers_and_verdicts(db: Database) -> None:
    for statement in _FIRST_SCHEMA.split(";"):  # not executescript(), which commits first
        db.execute(statement)


@migrations()
def m002_scorers_sweeps_and_charges(db: Database) -> None:
    for statement in _SECOND_SCHEMA.split(";\n"):
        db.execute(statement)
    for key, record in sweeps_of_schema_1(db).items():
        db.execute("INSERT INTO sweeps VALUES (?, ?)", [key, record])


@migrations()
def m003_marks(db: Database) -> None:
    db.execute(_THIRD_SCHEMA)


@migrations()
def m004_retired_answers_and_conditions(db: Database) -> None:
    for statement in _FOURTH_SCHEMA.split(";\n"):
        db.execute(statement)


_FOURTH_SCHEMA = """
CREATE INDEX run_answers_by_answer ON run_answers (answer);
CREATE INDEX verdicts_by_run ON verdicts (run) WHERE run != '';
CREATE INDEX verdicts_by_model ON verdicts (judge, coalesce(model, '')) WHERE status = 'marked';
ALTER TABLE answers ADD COLUMN conditions TEXT;
CREATE TABLE retired_answers (
    run TEXT NOT NULL REFERENCES runs,
    answer TEXT NOT NULL REFERENCES answers,
    question_id TEXT NOT NULL,
    asked TEXT NOT NULL,            -- JSON: the question's text, and its images' names and hashes
    reason TEXT NOT NULL,
    revivable INTEGER NOT NULL,     -- 1 if it counts again once the same is asked again
    PRIMARY KEY (run, answer, question_id, asked)
);
CREATE INDEX retired_answers_by_answer ON retired_answers (answer);
CREATE TABLE former_prompts (
    run TEXT NOT NULL REFERENCES runs,
    prompt TEXT NOT NULL,           -- or a written reference's subject, from before an edit
    PRIMARY KEY (run, prompt)
);
CREATE INDEX former_prompts_by_prompt ON former_prompts (prompt);
CREATE TABLE picture_digests (
    folder TEXT NOT NULL,           -- this table only saves reading unchanged pictures again
    image TEXT NOT NULL,
    stamp TEXT NOT NULL,            -- a hash of the file's size and times, and of the digest
    digest TEXT NOT NULL,
    PRIMARY KEY (folder, image)
);
ALTER TABLE marks RENAME TO old_marks;
CREATE TABLE marks (
    subject TEXT NOT NULL,          -- a hash of the pictures, the question, the reference and the answer
    points REAL NOT NULL,           -- the user's own: 0 to 10, or 0 or 1 where a rule scores the question
    overruled INTEGER NOT NULL,     -- 1 where a merge brought two marks, and the user chose another
    PRIMARY KEY (subject, points),
    CHECK (points BETWEEN 0 AND 10)
);
INSERT INTO marks SELECT subject || ' ' || benchmark_name, points, 0 FROM old_marks;
DROP TABLE old_marks
"""
_THIRD_SCHEMA = """
CREATE TABLE marks (
    benchmark_name TEXT NOT NULL,
    subject TEXT NOT NULL,          -- a hash of the images' names, the question and the answer
    points REAL NOT NULL,           -- the user's own: 0 to 10, or 0 or 1 where a rule scores the question
    PRIMARY KEY (benchmark_name, subject),
    CHECK (points BETWEEN 0 AND 10)
)
"""
_SECOND_SCHEMA = """
ALTER TABLE questions ADD COLUMN scorer TEXT NOT NULL DEFAULT 'judge';
ALTER TABLE questions ADD COLUMN options TEXT NOT NULL DEFAULT '[]';
ALTER TABLE questions ADD COLUMN more_images TEXT NOT NULL DEFAULT '[]';
CREATE TABLE charges (
    id TEXT NOT NULL PRIMARY KEY,   -- random, for one try that left no verdict or reference
    judge TEXT NOT NULL REFERENCES judges,
    subject TEXT NOT NULL,          -- the prompt, or the subject of a reference
    cost_usd REAL NOT NULL,
    estimated INTEGER NOT NULL      -- 1 where the endpoint did not state its usage
);
CREATE INDEX charges_by_subject ON charges (subject, judge);
CREATE TABLE run_inputs (
    run TEXT NOT NULL PRIMARY KEY REFERENCES runs,
    inputs TEXT NOT NULL            -- JSON: its images' folder and hashes, and its benchmark's path
);
CREATE TABLE sweeps (
    key TEXT NOT NULL PRIMARY KEY,  -- a hash of its candidates
    record TEXT NOT NULL            -- JSON
);
CREATE TABLE missing_rubrics (
    benchmark TEXT NOT NULL PRIMARY KEY,  -- answered with no rule.json; its rubrics are blank
    layout TEXT NOT NULL,           -- which published benchmark's files it has
    folder TEXT NOT NULL            -- where sync looks for a rule.json
)
"""
_FIRST_SCHEMA = """
CREATE TABLE rubrics (
    benchmark TEXT NOT NULL,        -- a hash of the benchmark's whole text
    category TEXT NOT NULL,
    role TEXT NOT NULL,
    prompt TEXT NOT NULL,
    closing_line INTEGER NOT NULL,
    temperature REAL,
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
    subject TEXT,                   -- with no reference: a hash of the context and the text
    PRIMARY KEY (benchmark, question_id),
    FOREIGN KEY (benchmark, category) REFERENCES rubrics
);
CREATE INDEX questions_by_subject ON questions (subject) WHERE subject IS NOT NULL;
CREATE TABLE image_folders (
    benchmark TEXT NOT NULL PRIMARY KEY,
    folder TEXT NOT NULL            -- where its images last were, for showing them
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
    prompt TEXT,                    -- a hash of what a judge is sent, once there is a reference
    PRIMARY KEY (run, question_id)
);
CREATE INDEX run_answers_by_prompt ON run_answers (prompt);
CREATE TABLE judges (
    key TEXT NOT NULL PRIMARY KEY,  -- a hash of the next three
    name TEXT NOT NULL,
    endpoint TEXT NOT NULL,         -- a URL without credentials, or 'imported'
    parameters TEXT NOT NULL,       -- JSON
    price TEXT,                     -- JSON: dollars for a million input and output tokens
    queue_limit INTEGER             -- tokens that its batch queue was last found to take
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
    cost_usd REAL,
    CHECK ((status = 'marked') = (reference_mark IS NOT NULL AND answer_mark IS NOT NULL))
);
CREATE INDEX verdicts_by_prompt ON verdicts (prompt, judge);
CREATE TABLE written_references (
    subject TEXT NOT NULL PRIMARY KEY,
    text TEXT NOT NULL,
    judge TEXT NOT NULL REFERENCES judges,
    model TEXT NOT NULL,
    raw TEXT NOT NULL,
    input_tokens INTEGER,
    output_tokens INTEGER,
    cost_usd REAL
);
CREATE TABLE batches (
    token TEXT NOT NULL PRIMARY KEY,  -- random, and in the batch's metadata
    judge TEXT NOT NULL REFERENCES judges,
    file_id TEXT NOT NULL,
    batch_id TEXT,                  -- null until the endpoint has confirmed it
    tokens INTEGER NOT NULL,        -- estimated
    outcome TEXT                    -- null while it is open
);
CREATE TABLE batch_requests (
    batch TEXT NOT NULL REFERENCES batches,
    prompt TEXT NOT NULL,
    PRIMARY KEY (batch, prompt)
);
CREATE INDEX batch_requests_by_prompt ON batch_requests (prompt);
CREATE TABLE measurements (
    run TEXT NOT NULL REFERENCES runs,
    id TEXT NOT NULL,               -- random, for one sitting of one device
    kind TEXT NOT NULL,             -- device or drift
    sequence INTEGER NOT NULL,      -- counts up within a run
    figures TEXT NOT NULL,          -- JSON
    PRIMARY KEY (run, id)
)
"""
