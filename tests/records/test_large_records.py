"""However much an agent changes, `run.json` stays small and nothing is lost."""

import json
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from ariadne_kit.errors import AriadneError
from ariadne_kit.records.history import History
from ariadne_kit.records.promotions import Promotions
from ariadne_kit.records.store import Store
from ariadne_kit.repo.records import Conflict
from tests.support.project import Project

FILES = 2_000
SAMPLE = Path(__file__).parents[1] / "promises/stored/0.1/records"


def test_an_attempt_with_many_files_is_listed_shown_and_applied_whole(tmp_path):
    project = Project(tmp_path)
    project.configure(isolation="worktree", checks={"max_changed_files": FILES})
    project.task("many", f"mkdir o; cd o; seq {FILES} | xargs touch")
    task = project.run().tasks["many"]

    stored = project.record(task)
    assert len(project.read(task["manifest"])) < 200_000
    assert stored["schemaVersion"] == 6  # Releases that read up to 5 refuse it.
    assert stored["shortened"]["lengths"]["/results/0/trace/taskChanges"] == FILES
    whole = json.loads(project.read(stored["shortened"]["wholeArtifact"]))
    assert (whole["schemaVersion"], len(whole["changeArtifact"]["changes"])) == (5, FILES)

    assert project.ariadne("list", "--json").json[0]["promotion"] == "unapplied"
    for command in (["changes", "many"], ["changes", task["runId"]], ["report", "--run", "many"]):
        assert project.ariadne(*command, "--json").out.count('"o/999"') >= 1
    assert project.ariadne("diff", "many").out.count("diff --git") == FILES
    assert project.ariadne("apply", "many").code == 0
    assert len(list((project.root / "o").iterdir())) == FILES

    # A listing never opens the whole record, so its memory does not grow with the change.
    (project.root / stored["shortened"]["wholeArtifact"]).unlink()
    for listing in (project.inline("list"), project.inline("list", "--json")):
        assert (listing.code, listing.err) == (0, "") and "many" in listing.out


@pytest.mark.limit("`run.json`")
def test_any_long_list_or_mapping_is_cut_and_read_back(tmp_path):
    shutil.copytree(SAMPLE, tmp_path / ".ariadne")
    history = History(store := Store(tmp_path))
    run = next(history.runs())
    result, paths = run.results[0], [f"folder/{number:0100}" for number in range(10_000)]
    policy = replace(result.policies[0], evidence={"a/b": dict.fromkeys(paths, "why")})
    run = replace(run, warnings=tuple(paths), results=(replace(result, policies=(policy,)),))
    store.write_run(run)

    assert history.run(run.run_id) == history.named_run(run.task_id) == run
    short = history.run(run.run_id, whole=False)
    assert (short.warnings, short.summary) == (run.warnings[:50], run.summary)
    assert short.shortened.lengths == {
        "/warnings": 10_000,
        "/results/0/policies/0/evidence/a~1b": 10_000,
    }

    (tmp_path / short.shortened.whole_artifact).unlink()
    with pytest.raises(AriadneError, match=r"run\.whole\.json"):
        history.run(run.run_id)


@pytest.mark.limit("Conflicts in the record of an apply")
def test_the_conflicts_of_an_apply_are_cut_and_kept_in_an_artifact(tmp_path):
    shutil.copytree(SAMPLE, tmp_path / ".ariadne")
    paths = tuple(map(str, range(1_001)))
    conflicts = tuple(Conflict(path=path, category="content") for path in paths)
    promotions = Promotions(tmp_path)
    promotions.save(replace(promotions.all()[0], conflicts=conflicts, conflict_paths=paths))

    stored = Promotions(tmp_path).all()[0]
    assert (stored.conflicts, stored.conflict_paths) == (conflicts[:1_000], paths[:1_000])
    whole = json.loads((tmp_path / stored.conflicts_artifact).read_text())
    assert tuple(conflict["path"] for conflict in whole) == paths
