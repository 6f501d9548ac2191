"""Judging through the Batch API."""

import shutil

import pytest

from tests.support.cli import export, invoke, refusal, report
from tests.support.judge import api_error, completion
from tests.support.loopback import DROP, Response

pytestmark = pytest.mark.usefixtures("imported")
BATCH = ("sync", "--batch")


def counts():
    (entry,) = report()
    return entry["judged"], entry["failed"]


def is_creation(request):
    return (request.method, request.path) == ("POST", "/v1/batches")


def test_submit_go_offline_and_collect_in_any_order(judge, unreachable):
    judge.reply = lambda body: completion(
        f"10 {body['messages'][1]['content'].split('答え ')[1][0]}\n理\u2028由"
    )
    assert "9 requests are in batches" in invoke(*BATCH).stderr
    for command in (BATCH, ("sync",)):
        invoke(*command)
    judge.around = lambda request, respond: DROP
    assert "1 batches to collect" in refusal("sync", status=75)
    judge.around = lambda request, respond: respond()
    assert (len(judge.batches), judge.chats, counts()) == (1, [], (0, 0))
    judge.finish()
    assert (
        "9 new verdicts from gpt-4o-2024-11-20 (6,300 tokens in, 1,800 out, $0.0169)" in invoke("sync").stderr
    )
    assert [row["tuple"] for row in export("mine", "--reviews")] == [[10, i] for i in range(9)]
    assert judge.batches[0]["input_file_id"] not in judge.files
    judge.requests.clear()
    invoke(*BATCH)
    assert judge.requests == []


@pytest.mark.parametrize("state", ["validating", "in_progress", "finalizing", "cancelling"])
def test_a_running_batch_is_left_alone(judge, state):
    invoke(*BATCH)
    judge.batches[0]["status"] = state
    assert "9 requests are in batches" in invoke(*BATCH).stderr
    assert len(judge.batches) == 1


@pytest.mark.parametrize("state", ["completed", "expired", "cancelled"])
def test_a_partial_batch_keeps_its_finished_rows_and_only_the_rest_go_again(judge, state):
    invoke(*BATCH)
    judge.finish(state, done=4)
    assert f"is {state}; 5 requests are pending again" in invoke(*BATCH).stderr
    assert (counts(), len(judge.lines(judge.batches[1]))) == ((4, 0), 5)
    judge.finish()
    invoke(*BATCH)
    assert counts() == (9, 0)


@pytest.mark.parametrize(
    ("code", "remedy"), [("invalid_json_line", "stay pending"), ("model_not_found", "sync --judge")]
)
def test_a_failed_batch_names_its_cause_and_loses_nothing(judge, code, remedy):
    invoke(*BATCH)
    judge.fail(judge.batches[0], code, "Line 3 is bad.")
    line = refusal(*BATCH)
    assert remedy in line
    assert "Line 3 is bad." in line
    invoke("sync")
    assert counts() == (9, 0)


def test_a_rows_fault_fails_that_row_alone(judge):
    faults = {"答え 4": api_error(400, "context_length_exceeded"), "答え 5": completion("Both are fine.")}
    judge.reply = lambda body: next((r for key, r in faults.items() if key in str(body)), completion("8 6"))
    invoke(*BATCH)
    judge.finish()
    assert "mine, question 4" in invoke(*BATCH, status=1).stderr
    assert (counts(), len(judge.batches)) == ((7, 2), 1)


def test_an_empty_quota_inside_a_batch_leaves_its_rows_pending(judge):
    judge.reply = lambda body: (
        api_error(429, "insufficient_quota") if "sky" in str(body) else completion("8 6")
    )
    invoke(*BATCH)
    judge.finish()
    assert "add credit" in refusal(*BATCH)
    assert (counts(), len(judge.batches)) == ((6, 0), 1)


def test_deleted_results_are_asked_for_again(judge):
    invoke(*BATCH)
    judge.finish()
    judge.files.clear()
    assert "results were deleted; 9 requests are pending again" in invoke("sync").stderr
    assert counts() == (9, 0)


@pytest.mark.parametrize(("damage", "status"), [(lambda data: data[:-40], 1), (lambda data: b"<html>", 75)])
def test_a_bad_download_is_not_taken_for_lost_results(judge, damage, status):
    invoke(*BATCH)
    judge.finish()
    name = judge.batches[0]["output_file_id"]
    whole, judge.files[name] = judge.files[name], damage(judge.files[name])
    invoke(*BATCH, status=status)
    judge.files[name] = whole
    invoke(*BATCH)
    assert (counts(), len(judge.batches)) == ((9, 0), 1)


def test_a_batch_that_the_endpoint_does_not_know_is_paid_again_only_on_request(judge):
    invoke(*BATCH)
    judge.batches.clear()
    assert "--abandon-batches" in refusal("sync")
    assert judge.chats == []
    invoke("sync", "--abandon-batches")
    assert counts() == (9, 0)


def test_a_small_queue_is_filled_a_part_at_a_time(judge):
    judge.queue_cap = 3
    assert "still to be submitted" in invoke(*BATCH).stderr
    for _ in range(9):
        judge.finish()
        invoke(*BATCH)
    assert (counts(), len(judge.billed)) == ((9, 0), 9)


def test_a_queue_that_others_have_filled_ends_the_sync(judge):
    judge.queue_cap = 0
    assert "other jobs fill" in refusal(*BATCH)
    judge.queue_cap = None
    invoke(*BATCH)
    assert len(judge.lines(judge.batches[-1])) == 9


@pytest.mark.parametrize(("lost", "status"), [(DROP, 75), (api_error(500), 0), (Response({}), 0)])
def test_a_batch_whose_confirmation_was_lost_is_found_and_not_paid_twice(judge, lost, status):
    def around(request, respond):
        response = respond()
        if not is_creation(request):
            return response
        judge.batches += [{"id": f"other_{n}", "status": "failed", "metadata": None} for n in range(5)]
        return lost

    judge.around, judge.page_size = around, 2
    invoke(*BATCH, status=status)
    invoke(*BATCH)
    judge.finish()
    invoke(*BATCH)
    assert (counts(), len(judge.billed)) == ((9, 0), 9)


def test_a_creation_that_never_arrived_is_made_again(judge):
    judge.around = lambda request, respond: DROP if is_creation(request) else respond()
    invoke(*BATCH, status=75)
    judge.around = lambda request, respond: respond()
    invoke(*BATCH)
    assert len(judge.billed) == 9


def test_a_refused_creation_and_a_server_without_batches_are_named(judge):
    judge.around = lambda r, respond: (
        api_error(400, "billing_hard_limit_reached") if is_creation(r) else respond()
    )
    assert "add credit" in refusal(*BATCH)
    judge.around = lambda request, respond: api_error(404) if "files" in request.path else respond()
    assert "has no Batch API" in refusal(*BATCH)
    invoke("sync")
    assert counts() == (9, 0)


def test_the_cost_cap_bounds_a_batch(judge):
    assert "cost cap" in refusal(*BATCH, "--max-cost", 0.02)
    assert len(judge.billed) == 3  # each could cost $0.0056


def test_an_open_batch_travels_with_a_merge_and_is_collected_once(judge, home, tmp_path):
    carried = shutil.copy(home / "cache.db", tmp_path / "carried.db")
    invoke(*BATCH, "--db", carried)
    invoke("merge", carried)
    invoke(*BATCH)
    judge.finish()
    for db in (carried, home / "cache.db"):
        invoke(*BATCH, "--db", db)
    assert "0 new verdicts" in invoke("merge", carried).stderr
    assert (counts(), len(judge.batches)) == ((9, 0), 1)
