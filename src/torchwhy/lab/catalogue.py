"""The labs, and running one of them."""

from collections.abc import Callable
from pathlib import Path

import msgspec

from torchwhy.api.recording import claim_folder, new_folder
from torchwhy.api.saving import save_text
from torchwhy.errors import TorchwhyError
from torchwhy.lab.attention import attention
from torchwhy.lab.bench import Bench, keep_files
from torchwhy.lab.dataloader import dataloader
from torchwhy.lab.layers import linear, mlp
from torchwhy.lab.lesson import Choices, Lesson
from torchwhy.lab.llm import llm
from torchwhy.lab.matmul_add import matmul_add
from torchwhy.lab.showing import LESSON_PAGE, lesson_html
from torchwhy.wording import listed


class Lab(msgspec.Struct, frozen=True):
    question: str
    job: str
    teach: Callable[[Bench, Choices], Lesson]
    options: str


LABS = {
    "matmul-add": Lab(
        "Does the time go to the arithmetic, or to asking for it?",
        "matmul_add",
        matmul_add,
        "size batch dtype warmup compile sweep",
    ),
    "linear": Lab("Does nn.Linear add its bias in a step of its own?", "layers", linear, "size batch dtype compile"),
    "mlp": Lab("What is there for torch.compile to fuse in an MLP?", "layers", mlp, "size batch dtype compile"),
    "attention": Lab(
        "What does fused attention save over writing it by hand?", "attention", attention, "size batch dtype"
    ),
    "dataloader": Lab("What is this training loop waiting for?", "dataloader", dataloader, "batch workers"),
    "llm": Lab(
        "What does each token cost, and what does the KV cache save?", "llm", llm, "model size batch tokens dtype"
    ),
}


def find_lab(name: str, choices: Choices) -> Lab:
    if (lab := LABS.get(name.replace("_", "-"))) is None:
        raise TorchwhyError(f"There is no lab {name!r}: choose from {listed(list(LABS))}.")
    known = lab.options.split()
    for option, value in msgspec.structs.asdict(choices).items():
        if value is not None and option not in known:
            raise TorchwhyError(f"The {name} lab has no --{option}: it takes {listed([f'--{o}' for o in known])}.")
    if choices.sweep and (choices.size or choices.compile or choices.warmup is False):
        raise TorchwhyError("--sweep runs every size warm and eager: leave out --size, --compile and --no-warmup.")
    if choices.model and choices.model.startswith(("/", "./", "../")) and not Path(choices.model).is_dir():
        raise TorchwhyError(f"There is no folder {choices.model}. --model takes a saved model's folder, or its name.")
    return lab


def run_lab(
    name: str, choices: Choices, folder: Path | None, python: str, on_progress: Callable[[str], None]
) -> Lesson:
    """`python` is an interpreter that has torch. The files go into `folder`, which must be new or empty."""
    lab = find_lab(name, choices)
    folder = claim_folder(folder) if folder else new_folder(f"lab-{name}")
    with Bench(python, lab.job, folder, on_progress) as bench:
        lesson = lab.teach(bench, choices)
    if bench.disturbed:
        titles = listed([f'"{title}"' for title in bench.disturbed])
        warning = (
            f"Careful: other work on this machine seems to have held up the recording of {titles}, so these figures "
            "may mislead. Run the lab again when it is quiet."
        )
        lesson = msgspec.structs.replace(lesson, warning=warning)
    # The subject comes last, since `explain` of the whole folder reads its newest trace.
    for trial in sorted(lesson.trials, key=lambda trial: trial is lesson.subject):
        keep_files(trial)
    save_text(folder / LESSON_PAGE, lesson_html(lab.question, lesson))
    return lesson
