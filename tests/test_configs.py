"""The shipped configs."""

import re
from pathlib import Path

import pytest

from ocsod.agent.method import prediction_prompt
from ocsod.cli.commands.train import example_builder
from ocsod.core.configuration import load_config
from ocsod.schemas.modes import instruction_for

CONFIGS = Path(__file__).parents[1] / "configs"


@pytest.mark.parametrize(
    "path", [CONFIGS / "one-gpu.toml", CONFIGS / "paper.toml"], ids=lambda path: path.name
)
def test_a_config_asks_for_what_its_own_commands_serve(path):
    config = load_config(path, {})
    commands = re.findall(r"vllm serve (\S+) (.*)", path.read_text().replace("\\\n#", ""))
    for role, (name, flags) in zip((config.writer, config.verifier), commands, strict=True):
        assert name == role.name
        assert ("--reasoning-parser qwen3" in flags) == ("Thinking" in name)
        context = int(re.search(r"--max-model-len (\d+)", flags)[1])
        assert role.sampling.max_tokens + 4096 <= context
        assert (role.sampling.thinking_token_budget or 0) + 1024 <= role.sampling.max_tokens


@pytest.mark.parametrize(
    ("mode", "question"), [("free_viewing", ""), ("intent", "Here is the observer's intent: I am thirsty.")]
)
def test_the_bare_prompt_holds_the_observer_alone(mode, question):
    prompts = example_builder(CONFIGS / "finetune-cpu.toml", {}, {}).prompts
    prompt = prediction_prompt(prompts, mode, instruction_for(mode, "I am thirsty"))
    assert (prompt.instructions, prompt.question) == ("", question)


def test_the_papers_config_has_its_size_and_tests_only_on_held_out_files():
    config = load_config(CONFIGS / "paper.toml", {})
    assert {source.kind for source in config.sources} == {"duts", "lvis", "paco", "egoobjects"}
    assert sum(source.quota for source in config.sources) == 33_000
    assert config.filter.targets_per_photo == 15
    assert config.splits.test == 0
    for source in config.sources:
        assert (source.split is None) == source.path.stem.endswith(("train", "TR"))
    assert sum(source.quota for source in config.sources if source.split == "test") == pytest.approx(
        0.07 * 33_000, rel=0.05
    )
