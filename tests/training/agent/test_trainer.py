import asyncio
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from ocsod import Agent
from ocsod.agent.model_folder import RECORD
from ocsod.agent.opening import agent_config
from ocsod.core.progress import silent
from ocsod.dataset.reading import Release, samples
from ocsod.prompts import BUILT_IN
from ocsod.schemas.agent import Prediction
from ocsod.schemas.config.finetuning import FinetuneConfig
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.replies import json_schema
from ocsod.training.agent.run import FinetuneRun
from ocsod.training.agent.trainer import train
from ocsod.vlm.backend import Request
from ocsod.vlm.roles import backend_for
from tests.support.command import OCSOD, free_port, ocsod
from tests.support.releases import write_release
from tests.support.still_lifes import builder_with, still_life_pairs, write_still_lifes
from tests.support.tiny_qwen import save_tiny_qwen

SHORT = {
    "steps": 4,
    "accumulation": 1,
    "learning_rate": 1e-2,
    "checkpoint_steps": 2,
    "validation_examples": 2,
}


def small(name, **finetune):
    return builder_with({"name": str(name), "prompt_set": "compact", "image_side": 96}, **SHORT | finetune)


def trained(release, builder, out, progress=silent):
    run = FinetuneRun(out, Release(release), builder)
    with run.claimed():
        return train(run, progress)


def stopped(release, builder, out):
    """A run that is interrupted one step after its first checkpoint."""

    def interrupt(stage, done, total):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained(release, builder, out, interrupt)


def weights(folder):
    return load_file(Path(folder, "model.safetensors"))


def changed(before, after):
    before, after = weights(before), weights(after)
    assert before.keys() == after.keys()
    return {name for name in before if not torch.equal(before[name], after[name])}


def answer_of(config, example):
    async def ask():
        backend, schema = backend_for(config), json_schema(Prediction)
        await backend.start()
        try:
            prompt = example.prompt
            return await backend.complete(
                Request(prompt.instructions, example.image, prompt.question, schema, config.sampling, 0)
            )
        finally:
            await backend.close()

    return json.loads(asyncio.run(ask()).text)


@pytest.fixture(scope="module")
def finished(tiny, release, tmp_path_factory):
    trained(release, small(tiny), out := tmp_path_factory.mktemp("finished"))
    return out


@pytest.fixture(scope="module")
def unfinished(tiny, release, tmp_path_factory):
    stopped(release, small(tiny), out := tmp_path_factory.mktemp("unfinished"))
    return out


@pytest.fixture(scope="module")
def by_heart(tiny, tmp_path_factory):
    """A model that has learnt one example, and that example."""
    folder = tmp_path_factory.mktemp("by-heart")
    release = write_release(folder / "release", still_life_pairs(folder, 0, "train")[:1])
    builder = small(
        tiny, steps=80, batch_size=1, reflections=0, checkpoint_steps=80, gradient_checkpointing=False
    )
    trained(release, builder, folder / "model")
    return str(folder / "model"), builder.example(next(samples(list(Release(release).rows()))), 0)


def test_the_folder_alone_lets_the_embedded_back_end_say_what_was_taught(by_heart):
    folder, example = by_heart
    assert agent_config(None, {}, {"name": folder}).rounds == 1, "it was taught no reflection"
    assert agent_config(None, {"agent": {"rounds": 3}}, {"name": folder}).rounds == 3
    model = agent_config(None, {}, {"name": folder}).model
    assert (model.backend, model.prompt_set, model.image_side) == ("embedded", "compact", 96)
    assert answer_of(model, example) == json.loads(example.answer)


@pytest.mark.vllm
def test_vllm_loads_the_folder_and_says_what_was_taught(by_heart):
    pytest.importorskip("vllm")
    from tests.vlm.test_real_vllm import OPTIONS

    folder, example = by_heart
    model = agent_config(None, {}, {"name": folder, "backend": "vllm", "options": OPTIONS}).model
    assert answer_of(model, example) == json.loads(example.answer)


def test_lora_changes_the_language_model_and_the_merger_alone(tiny, finished):
    names = changed(tiny, finished)
    assert {name.split(".")[1] for name in names} == {"language_model", "visual"}
    assert all("merger" in name for name in names if "visual" in name)
    assert not any("embed" in name or "norm" in name for name in names)
    assert (finished / "adapter" / "adapter_model.safetensors").is_file()
    assert not (finished / "checkpoints").exists()


def test_the_stamp_and_the_log_say_how_it_was_trained(release, finished):
    stamp = json.loads((finished / RECORD).read_text())
    assert (stamp["format"], stamp["release"], stamp["finished"]) == (1, Release(release).digest, True)
    assert stamp["finetune"] == FinetuneConfig(**SHORT).model_dump()
    log = [json.loads(line) for line in (finished / "log.jsonl").read_text().splitlines()]
    assert [entry["step"] for entry in log if "loss" in entry] == [1, 2, 3, 4]
    first, last = (entry["eval_loss"] for entry in log if "eval_loss" in entry)
    assert last < first


def test_a_run_that_stops_within_a_checkpoint_resumes_to_the_same_weights(
    tiny, release, finished, unfinished, tmp_path
):
    out = shutil.copytree(unfinished, tmp_path / "out")
    (out / "checkpoints" / "checkpoint-4").mkdir()
    (out / "checkpoints" / "checkpoint-4" / "optimizer.pt").write_bytes(b"cut off")
    steps = []
    trained(
        release, small(tiny, gradient_checkpointing=False), out, lambda stage, done, total: steps.append(done)
    )
    assert min(steps) == 2
    assert not changed(finished, out)


def test_a_run_resumes_after_a_rebuild_and_an_upgrade_of_the_templates(
    tiny, release, finished, tmp_path, monkeypatch
):
    copy = shutil.copytree(release, tmp_path / "release")
    stopped(copy, small(tiny), out := tmp_path / "out")
    shutil.rmtree(copy)
    write_still_lifes(tmp_path, train=2)
    upgraded = shutil.copytree(BUILT_IN, tmp_path / "built-in") / "compact/predict.jinja"
    upgraded.write_text(upgraded.read_text().replace("Box", "Frame"))
    monkeypatch.setattr("ocsod.prompts.BUILT_IN", tmp_path / "built-in")
    assert "Frame" in small(tiny).prompts.sources["predict"]

    trained(copy, small(tiny), out)
    assert not changed(finished, out)
    assert not list(out.rglob("*.parquet"))
    assert agent_config(None, {}, {"name": str(out)}).rounds == 3


@pytest.mark.slow
def test_a_run_that_stops_while_merging_trains_no_further(tiny, release, finished, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        patch.setattr("ocsod.training.agent.weights.save_merged", lambda *_: sys.exit())
        trained(release, small(tiny), tmp_path)
    trained(release, small(tiny), tmp_path, lambda *_: pytest.fail("it trained again"))
    assert not changed(finished, tmp_path)


def test_a_run_may_go_on_with_its_updates_divided_otherwise(tiny, release, finished, unfinished, tmp_path):
    out = shutil.copytree(unfinished, tmp_path / "out")
    trained(release, small(tiny, batch_size=1, accumulation=2, checkpoint_steps=3), out)
    torch.testing.assert_close(weights(out), weights(finished), atol=1e-4, rtol=0)
    log = [json.loads(line) for line in (out / "log.jsonl").read_text().splitlines()]
    assert [entry["step"] for entry in log if "eval_loss" in entry] == [2, 3, 4]


def test_the_papers_preset_trains_the_weights_themselves_and_resumes(tiny, release, tmp_path):
    paper = FinetuneConfig(preset="Paper")
    assert (paper.learning_rate, paper.batch_size, paper.accumulation, paper.warmup) == (3e-7, 2, 2, 0.03)
    builder = small(tiny, preset="paper")
    trained(release, builder, tmp_path / "whole")
    names = changed(tiny, tmp_path / "whole")
    assert any("embed_tokens" in name for name in names)
    assert not any("visual.blocks" in name for name in names)
    stopped(release, builder, tmp_path / "resumed")
    trained(release, builder, tmp_path / "resumed")
    assert not changed(tmp_path / "whole", tmp_path / "resumed")


def test_the_vision_encoder_and_own_templates_can_be_trained(tiny, release, tmp_path):
    (own := tmp_path / "own").mkdir()
    (own / "predict.jinja").write_text(
        (BUILT_IN / "compact" / "predict.jinja").read_text().replace("Box", "Frame")
    )
    builder = small(tiny, train_vision=True, steps=1, warmup=0)
    builder.agent = builder.agent.model_copy(update={"prompts": own})
    trained(release, builder, tmp_path / "out")
    assert any("visual.blocks" in name for name in changed(tiny, tmp_path / "out"))
    kept = agent_config(None, {}, {"name": str(tmp_path / "out")}).prompts
    assert "Frame" in (kept / "predict.jinja").read_text()


def test_the_test_split_is_never_read(tiny, release, tmp_path):
    copy = shutil.copytree(release, tmp_path / "release")
    for shard in Release(copy).shards(split="test"):
        shard.unlink()
    assert trained(copy, small(tiny, steps=1), tmp_path / "out").validation_loss


def test_runs_are_never_mixed_or_overwritten(tiny, release, finished, unfinished, tmp_path):
    other = write_still_lifes(tmp_path, train=2)[0]
    for source, builder, out, message in [
        (release, small(tiny), finished, "holds a finished run"),
        (release, small(tiny, seed=1), unfinished, "seed was 0 and is 1"),
        (release, small(tiny, batch_size=3), unfinished, "GPUs was 2 and is 3"),
        (other, small(tiny), unfinished, "release was"),
        (release, small(tiny), tmp_path, "holds other files"),
    ]:
        before = {path: path.stat().st_mtime_ns for path in out.rglob("*")}
        with pytest.raises(OcsodError, match=message):
            trained(source, builder, out)
        assert before == {path: path.stat().st_mtime_ns for path in out.rglob("*")}
    with (
        FinetuneRun(unfinished, Release(release), small(tiny)).claimed(),
        pytest.raises(OcsodError, match="Another"),
    ):
        trained(release, small(tiny), unfinished)


def test_an_adapter_is_never_merged_into_other_weights(tiny, release, finished, tmp_path):
    base = shutil.copytree(tiny, tmp_path / "base")
    stopped(release, small(base), tmp_path / "out")
    shutil.copy(finished / "model.safetensors", base)
    with pytest.raises(OcsodError, match="the model's digest was"):
        trained(release, small(base), tmp_path / "out")


def test_the_agent_refuses_an_unfinished_or_newer_folder(release, unfinished, tmp_path):
    with pytest.raises(OcsodError, match="not fully trained"):
        Agent(model=unfinished)
    with pytest.raises(OcsodError, match="not fully trained"):
        trained(release, small(unfinished), tmp_path / "out")
    (tmp_path / RECORD).write_text('{"format": 2}')
    with pytest.raises(OcsodError, match="newer ocsod"):
        agent_config(None, {}, {"name": str(tmp_path)})


def test_a_run_that_could_not_start_leaves_its_folder_free(release, tmp_path):
    thinking = save_tiny_qwen(tmp_path / "thinking", thinks=True)
    for name, message in (tmp_path, "Cannot load"), (thinking, "thinks before it answers"):
        with pytest.raises(OcsodError, match=message):
            trained(release, small(name), tmp_path / "out")


def test_a_run_that_diverges_stops_and_writes_no_model(tiny, release, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "ocsod.training.agent.loss.AnswerLoss.__call__", lambda _, out, *__, **___: out.logits.sum() / 0
    )
    with pytest.raises(OcsodError, match=r"at step 1\. Lower --learning-rate"):
        trained(release, small(tiny), tmp_path)
    assert not list(tmp_path.rglob("*.safetensors"))


def test_a_damaged_shard_is_named_in_one_line_even_by_a_worker(tiny, release, tmp_path):
    copy = shutil.copytree(release, tmp_path / "release")
    with (shard := Release(copy).shards(split="train")[0]).open("r+b") as file:
        file.write(bytes(200))
    with pytest.raises(OcsodError, match=rf"^{shard} is missing or damaged[^\n]*$"):
        trained(copy, small(tiny, workers=1), tmp_path / "out")


def test_a_release_with_no_train_split_is_refused(tmp_path):
    release = write_still_lifes(tmp_path, train=0)[0]
    result = ocsod("train", "agent", release, check=False, cwd=tmp_path)
    assert "no pairs in its train split, only in" in result.stderr
    assert not (tmp_path / "models").exists()


def command(tiny, release, folder, **finetune):
    lines = ["[agent.model]", 'prompt_set = "compact"', "image_side = 96", "[finetune]"]
    lines += [f"{key} = {value}" for key, value in (SHORT | finetune).items()]
    (folder / "ocsod.toml").write_text("\n".join(lines))
    return [
        "train",
        "agent",
        release,
        "--model",
        tiny,
        "--config",
        folder / "ocsod.toml",
        "--out",
        folder / "out",
    ]


@pytest.mark.slow
def test_the_command_resumes_after_a_kill_to_the_same_weights(tiny, release, tmp_path):
    arguments, environment = command(tiny, release, tmp_path, steps=30), os.environ | {"OMP_NUM_THREADS": "1"}
    with subprocess.Popen([OCSOD, *arguments], env=environment) as process:
        while not (tmp_path / "out" / "checkpoints" / "checkpoint-6").exists():
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
    result = ocsod(*arguments, "--json", env=environment)
    assert "Resuming after step" in result.stderr
    assert json.loads(result.stdout) == trained(release, small(tiny, steps=30), tmp_path / "whole")._asdict()
    assert not changed(tmp_path / "whole", tmp_path / "out")


@pytest.mark.slow
def test_two_processes_make_the_updates_of_one_with_twice_the_batch(tiny, release, finished, tmp_path):
    torchrun = [Path(sys.executable).with_name("torchrun"), "--nproc-per-node=2", "--no-python"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    printed = subprocess.check_output(
        [*torchrun, OCSOD, *command(tiny, release, tmp_path, batch_size=1), "--json"],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"},
    )
    assert json.loads(printed)["examples"] == 8
    torch.testing.assert_close(weights(tmp_path / "out"), weights(finished), atol=2e-3, rtol=0)
