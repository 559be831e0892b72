"""The language models, and how a build asks and tests them."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, HttpUrl, JsonValue, model_validator

from ocsod.schemas.config.section import ConfigPath, Section
from ocsod.schemas.release import public_name


def _base_url(url: str) -> str:
    parsed = HttpUrl(url)
    if parsed.username or parsed.password or parsed.query:
        raise ValueError("an endpoint holds no password or query; put the key in OCSOD_API_KEY")
    return url.rstrip("/")


class Sampling(Section):
    """Everything here is part of a stored reply's key."""

    temperature: float = Field(0.8, ge=0)
    top_p: float = Field(0.95, gt=0, le=1)
    top_k: int = Field(0, ge=0)
    """0 turns it off."""
    presence_penalty: float = Field(0, ge=-2, le=2)
    max_tokens: int = Field(2048, ge=1)
    thinking_token_budget: int | None = Field(None, ge=0)
    """Ends a Thinking model's reasoning in time for the answer."""


class JudgingSampling(Sampling):
    """Qwen3-VL-Instruct's own settings, which the paper keeps for everything but generation."""

    temperature: float = Field(0.7, ge=0)
    top_p: float = Field(0.8, gt=0, le=1)
    top_k: int = Field(20, ge=0)
    presence_penalty: float = Field(1.5, ge=-2, le=2)


class GreedySampling(Sampling):
    """A box has one right place, and a presence penalty would push a digit away from it."""

    temperature: float = Field(0, ge=0)


class ThinkingSampling(Sampling):
    """Qwen3-VL-Thinking's own settings, with a length that fits a 16k context."""

    temperature: float = Field(0.6, ge=0)
    top_k: int = Field(20, ge=0)
    max_tokens: int = Field(8192, ge=1)
    thinking_token_budget: int | None = Field(6144, ge=0)
    """Ends the reasoning in time for the answer. Unless it is set, it is three quarters of `max_tokens`."""

    @model_validator(mode="before")
    @classmethod
    def _budget_follows_max_tokens(cls, table: Any) -> Any:
        if isinstance(table, dict) and isinstance(most := table.get("max_tokens"), int) and most > 0:
            return {"thinking_token_budget": most * 3 // 4} | table
        return table


def _extra_body(fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if taken := sorted(fields.keys() & {"model", "messages", "stream", "n"}):
        raise ValueError(f"ocsod decides {' and '.join(taken)} itself")
    return fields


def _parameter(name: str) -> str:
    if name not in (known := ("seed", "response_format", *Sampling.model_fields)):
        raise ValueError(f"'{name}' is never sent; the parameters are {', '.join(known)}")
    return name


class ModelConfig(Section):
    name: str = Field(min_length=1)
    """As the server lists it, or a Hub name or folder for the other back ends."""
    backend: Literal["endpoint", "vllm", "embedded"] = "endpoint"
    """`endpoint` is a server; `vllm` and `embedded` (transformers) run in this process."""
    endpoints: tuple[Annotated[str, AfterValidator(_base_url)], ...] = ()
    """OpenAI-style base URLs, one for each replica."""
    api_key_env: str = "OCSOD_API_KEY"
    """The environment variable that holds the server's key."""
    concurrency: int = Field(64, ge=1, le=4096)
    """Calls in flight on each replica."""
    requests_per_minute: float | None = Field(None, gt=0)
    """The most calls to send in a minute, to all replicas together."""
    tokens_per_minute: int | None = Field(None, ge=1)
    """The most tokens of prompts and replies in a minute, on all replicas together."""
    timeout: float = Field(600, gt=0)
    """Seconds for one call."""
    retries: int = Field(8, ge=0)
    """Further tries after a timeout, 429 or 5xx."""
    backoff: float = Field(1, ge=0)
    """Seconds before the first retry. Each wait doubles, up to a minute."""
    patience: float = Field(900, ge=0)
    """Seconds to wait for a server while all are out. The command then stops, and no item has failed."""
    image_side: int = Field(1024, ge=64, le=4096)
    """A longer photo is shrunk to this many pixels before the model sees it."""
    prompt_set: Literal["full", "compact"] = "full"
    """`compact` is for models of under a billion parameters, and samples greedily. SmolVLM defaults to it."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """Keyword arguments for `vllm.LLM`, or `device` and `dtype` for the embedded back end."""
    extra_body: Annotated[dict[str, JsonValue], AfterValidator(_extra_body)] = Field(default_factory=dict)
    """Further fields for each request to a server, such as `reasoning_effort`. A change asks again."""
    omit: tuple[Annotated[str, AfterValidator(_parameter)], ...] = ()
    """Parameters that are never sent to a server: `seed`, `response_format`, or any key of `sampling`."""
    listed: bool = True
    """Whether the server lists `name` at /v1/models. With `false`, the name is not checked."""
    prices: tuple[Annotated[float, Field(ge=0)], Annotated[float, Field(ge=0)]] | None = None
    """The price of a million prompt tokens and of a million completion tokens, for a build's estimate."""
    same_roots: tuple[str, ...] = ()
    """Values of `root` in a server's /v1/models that hold the same weights. List the oldest first."""

    @property
    def public_name(self) -> str:
        return public_name(self.name)

    @model_validator(mode="before")
    @classmethod
    def _defaults_for_a_small_model(cls, table: Any) -> Any:
        """A small model writes nonsense at the paper's temperature, so it is greedy unless told otherwise."""
        if not isinstance(table, dict):
            return table
        if "smolvlm" in str(table.get("name")).lower():
            table = {"prompt_set": "compact"} | table
        if table.get("prompt_set") != "compact":
            return table
        greedy = {"temperature": 0, "presence_penalty": 0, "max_tokens": 1024}
        return {name: greedy for name in cls.model_fields if name.endswith("sampling")} | table


class WriterConfig(ModelConfig):
    name: str = Field("Qwen/Qwen3-VL-8B-Instruct", min_length=1)
    sampling: Sampling = Sampling()
    """For writing portraits and intents."""
    categorize_sampling: JudgingSampling = JudgingSampling()
    read_sampling: GreedySampling = GreedySampling()
    """For the blind reading."""


class VerifierConfig(ModelConfig):
    name: str = Field("Qwen/Qwen3-VL-8B-Thinking", min_length=1)
    sampling: ThinkingSampling = ThinkingSampling()


class AnnotationConfig(Section):
    prompts: ConfigPath | None = None
    """A folder of templates that replace the built-in ones of the same name."""
    attempts: int = Field(3, ge=1)
    """Tries for a reply that is cut off or unparsable."""
    max_failure_rate: float = Field(0.2, ge=0, le=1)
    """The build stops when a larger share of its calls fails."""
    blind_check: bool = True
    """Have the writer's model find each pair's target from the bare photo. Without it, the verifier judges
    every pair."""
    verify_all: bool = False
    """Send every pair to the verifier, also those that were found blind."""
    no_target: bool = True
    """Release the `no_target` config. It takes one short call on about a quarter of the photos."""


class ProofConfig(Section):
    """The reader and the verifier must each catch planted errors before their word counts."""

    wrong_object_plants: int = Field(60, ge=0)
    """How many good pairs get their outline moved to another object."""
    ambiguous_plants: int = Field(30, ge=0)
    """How many good pairs get their outline moved to a look-alike."""
    damaged_plants: int = Field(30, ge=0)
    """How many good pairs get an outline that is cut short, or that spills over."""
    text_plants: int = Field(15, ge=0)
    """How many texts are made unsafe. As many are given a stereotype, and as many name their object."""
    min_plants: int = Field(30, ge=1)
    """The fewest planted errors with a wrong picture that can prove a model."""
    min_catch_rate: float = Field(0.75, gt=0, lt=1)
    """The least share of planted errors that a model must catch, of each kind and of each source."""
    min_valid_rate: float = Field(0.3, ge=0, le=1)
    """The least share of good pairs that a model must pass. Below it, guessing would catch the errors too."""
