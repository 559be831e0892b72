"""Fine-tune the agent's model with transformers' `Trainer`."""

import math
from typing import Any, NamedTuple

import torch
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainerState, TrainingArguments, set_seed
from transformers.utils import logging

from ocsod.core.concurrency import cores
from ocsod.core.files import write_records
from ocsod.core.progress import Progress, log
from ocsod.dataset.examples import ExampleBuilder
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.records import Split
from ocsod.training.agent import tiles, weights
from ocsod.training.agent.batches import ExampleDataset, ExampleStream
from ocsod.training.agent.loss import AnswerLoss
from ocsod.training.agent.run import FinetuneRun
from ocsod.training.run_folder import is_main_process, world_size
from ocsod.vlm.chat import Chat

STAGE = "Training"


class FinetuneResult(NamedTuple):
    steps: int
    examples: int
    loss: float
    """The mean over the last tenth of the steps."""
    validation_loss: float | None


def train(run: FinetuneRun, progress: Progress) -> FinetuneResult | None:
    """Train in a folder that the run has claimed. Only the main process gets the result."""
    builder = run.builder
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    name, config = builder.agent.model.name, builder.config
    chat = Chat(builder.agent.model)
    if chat.thinks:
        raise OcsodError(
            f"{name} thinks before it answers, and a release has no thinking to learn from. Use an "
            "Instruct model."
        )
    if tiles.has_tiles(chat.processor):
        tiles.shrink(chat.processor, builder.agent.model.image_side)

    def stream(split: Split) -> ExampleStream:
        return ExampleStream(run.release, split, builder.turns, config.seed)

    train_stream, validation_stream = stream("train"), stream("validation")
    per_step = config.batch_size * config.accumulation * world_size()
    steps = config.steps or math.ceil(config.epochs * train_stream.epoch_length / per_step)
    examples = ExampleDataset(train_stream, builder, chat, steps * per_step)
    validation = ExampleDataset(
        validation_stream, builder, chat, min(validation_stream.epoch_length, config.validation_examples)
    )
    if is_main_process():
        log.print(f"{train_stream.epoch_length:,} examples an epoch, {per_step:,} a step. Loading {name}.")

    if not run.checkpoint or _state(run).global_step < steps:
        _fit(examples, validation, run, steps, progress)
    if not is_main_process():
        return None
    assert run.checkpoint, "the last step is always saved"
    history = _state(run).log_history
    log.print(f"Writing the model to {run.folder}.")
    weights.save_merged(name, chat, config, run.checkpoint, run.folder)
    run.finish()
    losses = [entry["loss"] for entry in history if "loss" in entry][-math.ceil(steps / 10) :]
    validation_loss = next((entry["eval_loss"] for entry in reversed(history) if "eval_loss" in entry), None)
    return FinetuneResult(steps, len(examples), sum(losses) / len(losses), validation_loss)


def _state(run: FinetuneRun) -> Any:
    return TrainerState.load_from_json(f"{run.checkpoint}/trainer_state.json")


def _fit(
    examples: ExampleDataset, validation: ExampleDataset, run: FinetuneRun, steps: int, progress: Progress
) -> None:
    builder = examples.builder
    arguments = _arguments(builder, run, steps, validates=len(validation) > 0)
    set_seed(builder.config.seed)
    dtype = torch.bfloat16 if arguments.bf16 else torch.float32
    loss = AnswerLoss(examples.chat.processor.tokenizer, builder.config.blur, builder.config.text_weight)
    model = weights.trainable(builder.agent.model.name, examples.chat, builder.config, dtype)
    if tiles.has_tiles(examples.chat.processor) and arguments.use_cpu and not builder.config.train_vision:
        tiles.encode_each_once(model.get_encoder(modality="image"))
    trainer = Trainer(
        model,
        arguments,
        examples.collate,
        examples,
        validation,
        compute_loss_func=loss,
    )
    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(_RunCallback(run, trainer.accelerator, progress))
    try:
        trainer.train(resume_from_checkpoint=run.checkpoint and str(run.checkpoint))
    except torch.OutOfMemoryError:
        raise OcsodError(
            "The GPU ran out of memory. Lower --batch-size and raise --accumulation by the same factor, or "
            "lower agent.model.image_side."
        ) from None
    except OcsodError as error:
        # An error that a worker raised comes back with its traceback in the message.
        raise OcsodError(str(error).rpartition("OcsodError: ")[2].strip()) from None
    trainer.accelerator.end_training()


def _arguments(builder: ExampleBuilder, run: FinetuneRun, steps: int, validates: bool) -> Any:
    config = builder.config
    gpu = torch.cuda.is_available() and builder.agent.model.options.get("device") != "cpu"
    bf16 = gpu and torch.cuda.is_bf16_supported(including_emulation=False)
    arguments = TrainingArguments(
        output_dir=str(run.checkpoints),
        max_steps=steps,
        per_device_train_batch_size=config.batch_size,
        per_device_eval_batch_size=config.batch_size,
        gradient_accumulation_steps=config.accumulation,
        learning_rate=config.learning_rate,
        lr_scheduler_type="cosine",
        warmup_steps=math.ceil(config.warmup * steps),
        weight_decay=config.weight_decay,
        max_grad_norm=config.max_grad_norm,
        seed=config.seed,
        use_cpu=not gpu,
        bf16=bf16,
        fp16=gpu and not bf16,
        ddp_find_unused_parameters=False,
        train_sampling_strategy="sequential",
        remove_unused_columns=False,
        label_names=["labels"],
        dataloader_num_workers=_workers(builder, gpu),
        dataloader_pin_memory=gpu,
        save_steps=config.checkpoint_steps,
        eval_strategy="steps" if validates else "no",
        eval_steps=config.checkpoint_steps,
        prediction_loss_only=True,
        logging_steps=1,
        logging_nan_inf_filter=False,
        log_level="error",
        disable_tqdm=True,
        report_to="none",
    )
    if arguments.n_gpu > 1:
        # `Trainer` would split each tensor across the GPUs, and separate the pictures from their prompts.
        log.print(f"Using one of {arguments.n_gpu} GPUs. Start this command with torchrun to use them all.")
        arguments._n_gpu = 1
    return arguments


def _workers(builder: ExampleBuilder, gpu: bool) -> int:
    if builder.segments:
        return 0  # A forked process cannot use the GPU.
    if builder.config.workers is not None:
        return builder.config.workers
    return min(4, cores() // world_size()) if gpu else 0


class _RunCallback(TrainerCallback):  # type: ignore[misc]
    """Shows progress, stops a run that has diverged, and marks each checkpoint once it is whole."""

    def __init__(self, run: FinetuneRun, accelerator: Any, progress: Progress) -> None:
        self._run, self._accelerator, self._progress = run, accelerator, progress

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        state.compute_steps(args, state.max_steps)  # The interval may differ from the checkpoint's.
        if state.global_step and is_main_process():
            log.print(f"Resuming after step {state.global_step:,}.")
        self._progress(STAGE, state.global_step, state.max_steps)

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        if not math.isfinite(logs.get("loss", 0)):
            raise OcsodError(
                f"The loss is {logs['loss']} at step {state.global_step:,}. Lower --learning-rate, and start "
                "over in a new folder."
            )
        if "eval_loss" in logs and is_main_process():
            log.print(f"Step {state.global_step:,}: validation loss {logs['eval_loss']:.4f}")
        self._progress(STAGE, state.global_step, state.max_steps)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._accelerator.wait_for_everyone()
        if is_main_process():
            write_records(self._run.log, state.log_history)
            self._run.keep(f"checkpoint-{state.global_step}")
