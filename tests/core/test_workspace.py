from ocsod.core.files import replacing
from ocsod.core.workspace import Workspace


def test_a_build_sweeps_its_own_scratch_files_and_not_those_of_an_evaluation(tmp_path):
    workspace = Workspace(tmp_path)
    own = workspace.contact_sheet, workspace.scenes, workspace.release / "data/a.parquet"
    others = tmp_path / "pairs.jsonl", tmp_path / "agent-scores/pairs.jsonl"
    # These writers never finish, like those of a killed build or of an evaluation that still runs.
    writers = {path: replacing(path) for path in (*own, *others)}
    scratch = {path: writer.__enter__() for path, writer in writers.items()}
    for each in scratch.values():
        each.touch()
    with workspace.locked():
        assert {path for path, each in scratch.items() if each.exists()} == set(others)
