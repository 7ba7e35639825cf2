"""A finished checkpoint: a folder of weights per trained role, and a manifest that is written last."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from harness.backends.hub import Stored, require_plain_weights
from harness.core.errors import ConfigError, DataError
from harness.core.hashing import digest, file_digest
from harness.core.options import declares, flatten
from harness.core.storage import Versioned, read_file
from harness.engine.backend import BACKENDS, Backend
from harness.engine.q_scale import QScale
from harness.runs.method import METHODS, MethodSpec
from harness.runs.resolve.request import Request
from harness.runs.results.fingerprint import without_own_start

MANIFEST = "checkpoint.json"
NOT_EVALUATED = (MANIFEST, "resume")
PROTOCOL = ("task.background", "decoding.max_prompt_tokens")
WHERE_IT_WAS = ("name", "revision", "adapter")
IN_RUN = Path("train/checkpoint")
ON_THE_HUB = IN_RUN.name
"""Its folder in a repository that `harness push` wrote."""


class TrainedModel(BaseModel):
    settings: dict[str, Any]
    """The values of `models.ROLE.*` that load the base model again."""
    base: str | None
    """The base model's hub commit or content hash."""

    @property
    def safe_settings(self) -> dict[str, Any]:
        return {key: value for key, value in self.settings.items() if "remote" not in key.lower()}

    @property
    def missing_folder(self) -> Path | None:
        folder = Path(str(self.settings.get("name")).removeprefix("encoder:"))
        return folder if folder.is_absolute() and not folder.is_dir() else None


class Manifest(Versioned):
    method: str
    method_options: dict[str, Any]
    profile: str
    task: str
    strategies: list[str]
    train: dict[str, Any]
    models: dict[str, TrainedModel]
    reward: str | None
    notes: list[str]
    dialogues: list[str]
    """Hashes of the dialogues that training could read."""
    validation_dialogues: list[str]
    """Hashes of those that it validated on."""
    protocol: dict[str, Any]
    """The settings of `PROTOCOL` that it trained under."""
    sha256: str
    """The hash of everything that evaluation may read."""
    frozen: dict[str, TrainedModel] = Field(default_factory=dict)
    """The method's local models that were not trained. One has a `base` if the checkpoint fits no other."""
    prompt_format: int = 1
    """The version of the rules by which its prompts became tokens. Evaluation follows the same ones."""
    turns: list[str] = Field(default_factory=list)
    """Hashes of the turns of `dialogues`, so that one is recognised inside another dialogue too."""
    validation_turns: list[str] = Field(default_factory=list)
    earlier_rewards: list[str] = Field(default_factory=list)
    """Those that trained the checkpoints which it carried on from."""


def evaluated_files(folder: Path) -> dict[str, Path]:
    """A checkpoint's files, apart from its manifest and what only resuming needs."""
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("[!.]*") if path.is_file()}
    return {name: path for name, path in files.items() if not name.startswith(NOT_EVALUATED)}


def contents_digest(folder: Path) -> str:
    return digest({name: file_digest(path) for name, path in evaluated_files(folder).items()})


def require_whole_weights(folder: Path) -> None:
    from safetensors import SafetensorError, safe_open

    for path in sorted(folder.rglob("*.safetensors")):
        if not path.relative_to(folder).as_posix().startswith(NOT_EVALUATED):
            try:
                safe_open(path, "numpy")
            except SafetensorError as error:
                raise _damaged(folder, f"{path.relative_to(folder)} is cut short or is not safetensors") from error


def _damaged(folder: Path, problem: str) -> DataError:
    return DataError(
        f"The checkpoint {folder} is damaged: {problem}. If it is a copy, copy it again. "
        "Otherwise train again, under another --out. Scores that it already gave still hold."
    )


def base_identity(backend: Backend) -> str | None:
    described = backend.describe()
    identity = described.get("revision") or described.get("sha256")
    return digest([identity, described["adapter"]]) if "adapter" in described else identity


def _could_be_on_the_hub(path: Path) -> bool:
    """A mistyped folder beside real ones, such as runs/typo, is not looked for there."""
    return not path.parent.exists() and bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+(@[\w.-]+)?", path.as_posix()))


def _from_the_hub(path: Path) -> Path | None:
    """The downloaded folder of OWNER/NAME[@REVISION], if that is a checkpoint that can be reached."""
    from huggingface_hub import hf_hub_download, snapshot_download

    repo, _, revision = path.as_posix().partition("@")
    try:
        commit = Path(hf_hub_download(repo, f"{ON_THE_HUB}/{MANIFEST}", revision=revision or None)).parents[1].name
    except Exception:  # a wrong name, a private repository and a dead connection have unrelated classes
        return None
    try:
        return Path(snapshot_download(repo, revision=commit, allow_patterns=f"{ON_THE_HUB}/*"))
    except Exception as error:
        raise DataError(f"The checkpoint {repo} could not be downloaded: {error}") from error


def is_peft_adapter(name: str) -> bool:
    """Whether `--checkpoint` names a bare PEFT adapter, on disk or on the hub, and no part of a trained run."""
    path = Path(name).expanduser()
    if path.is_dir():
        return not (path.resolve().parent / MANIFEST).is_file() and Stored(name, None).adapter is not None
    if not _could_be_on_the_hub(path) or _from_the_hub(path):
        return False
    try:
        return Stored(name, None).adapter is not None
    except ConfigError as error:
        raise DataError(f"{name} holds no finished checkpoint. {error}") from error


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: Path) -> "Checkpoint":
        """Open a checkpoint folder, the run or `train` folder around it, or a name on the Hub. Verify its weights."""
        path = path.expanduser()
        path = (_could_be_on_the_hub(path) and _from_the_hub(path)) or path
        around = [path.resolve().parent] if path.is_dir() else []  # of one role's weights
        folder = next(
            (each for each in (path, path / IN_RUN.name, path / IN_RUN, *around) if (each / MANIFEST).is_file()), None
        )
        if folder is None:
            raise DataError(
                f"{path} holds no finished checkpoint. Give a trained run's folder; "
                "if its training was interrupted, run its command again first. Give a whole model as --model."
            )
        manifest = read_file(folder / MANIFEST, Manifest)
        if contents_digest(folder) != manifest.sha256:
            require_whole_weights(folder)
            raise _damaged(folder, "its files are not those that training saved")
        for weights in filter(Path.is_dir, folder.iterdir()):
            require_plain_weights(weights)
        return cls(folder.resolve(), manifest)

    def defaults(self, given: Request) -> dict[str, Any]:
        """The method, profile, protocol and models that the checkpoint supplies, as dotted keys.

        It may come from anyone, so it supplies nothing that could run code or reach a server.
        """
        known = self.manifest.frozen | self.manifest.models
        method = METHODS.all().get(self.manifest.method.lower())
        known = {role: model for role, model in known.items() if method and role in method.roles}
        unnamed = {role: model for role, model in known.items() if role not in given.models}
        models = {role: _local(role, unnamed) for role in unnamed}
        models |= {role: _of_a_copy(model, given.models[role]) for role, model in known.items() if role not in unnamed}
        return self._settings() | flatten({"models": models})

    def _settings(self) -> dict[str, Any]:
        manifest = self.manifest
        protocol = {key: value for key, value in manifest.protocol.items() if key in PROTOCOL}
        options = flatten({"method": manifest.method_options})
        return {"method": manifest.method, "profile": manifest.profile, **protocol, **options}

    @property
    def name(self) -> str:
        return f"the {self.manifest.method} checkpoint {self.manifest.sha256[:8]}"

    @property
    def shape(self) -> dict[str, Any]:
        """The training settings that its weights embody, so that further training must keep them."""
        train = flatten(self.manifest.train)
        kept = ["weights", *["lora_rank", "lora_layers"] * (train.get("weights") == "lora")]
        centred = {"dqn.centred": train.get("dqn.centred", False)} if "planner" in self.manifest.models else {}
        return flatten({key: train[key] for key in kept if key in train} | centred, "train.")

    @property
    def recipe(self) -> str:
        """A hash of how it was trained, apart from the seed."""
        made = self.manifest.model_dump(include={"method", "method_options", "task", "models", "reward", "protocol"})
        train = {key: value for key, value in without_own_start(self.manifest.train).items() if key != "seed"}
        return digest([made, train])[:12]

    def as_start_of(self, method: MethodSpec) -> "Checkpoint":
        """With only the models and options that this method has. An ablation is not handed on."""
        manifest = self.manifest
        ablations = _ablations(METHODS.get(method.name))
        kept = {
            "method_options": {
                key: value
                for key, value in manifest.method_options.items()
                if key in method.options.model_fields and f"method.{key}" not in ablations
            },
            "models": {role: model for role, model in manifest.models.items() if role in method.roles},
            "frozen": {role: model for role, model in manifest.frozen.items() if role in method.roles},
        }
        if not kept["models"]:
            raise ConfigError(f"train.start names {self.name}, which holds no weights for '{method.name}'.")
        return Checkpoint(self.folder, manifest.model_copy(update=kept))

    def require_method(self, name: str) -> None:
        if name != self.manifest.method:
            raise ConfigError(f"The checkpoint was trained for the method '{self.manifest.method}', not '{name}'.")

    def require_fit(self, method: MethodSpec, given: Request) -> None:
        """An option that can drop a role decides what was trained, so it cannot change afterwards."""
        self.require_method(method.name)
        values, trained = given.dotted(), self._settings()
        for key in _ablations(method) & values.keys():
            if str(values[key]).lower() != str(trained.get(key)).lower():
                raise ConfigError(
                    f"The checkpoint was not trained with {key}={values[key]}. Leave out one or the other."
                )

    def apply(self, backends: Mapping[str, Backend]) -> dict[str, Backend]:
        """Give each trained role among these its weights."""
        applied = dict(backends)
        bound = {role: model for role, model in self.manifest.frozen.items() if model.base}
        for role, model in (bound | self.manifest.models).items():
            if role in backends and base_identity(backends[role]) != model.base:
                raise ConfigError(
                    f"The checkpoint's {role} was trained from {model.settings['name']} ({str(model.base)[:12]}), "
                    f"and {backends[role].label} is a different model or revision. If you named another, leave the "
                    f"{role} unnamed. If that model has changed since, name a copy as it was with {_naming(role)}."
                )
        for role in self.manifest.models.keys() & backends.keys():
            applied[role] = backends[role].with_trained(self.folder / role)
        if "planner" in self.manifest.models.keys() & backends.keys():
            applied["planner"].q_scale = QScale.load(self.folder / "planner")
        self.keep_prompts(applied)
        return applied

    def keep_prompts(self, backends: Mapping[str, Backend], joining: Collection[str] = ()) -> None:
        """Have each trained role asked as it was in training, and so too any roles `joining` it in further training."""
        for role in {*self.manifest.models, *joining} & backends.keys():
            backends[role].prompt_format = self.manifest.prompt_format

    def describe(self) -> dict[str, Any]:
        return {"sha256": self.manifest.sha256, "task": self.manifest.task, "train": self.manifest.train}


def _ablations(method: MethodSpec) -> set[str]:
    """The options that can drop one of its roles."""
    return {role.unless.partition("=")[0] for role in method.roles.values() if role.unless}


def _naming(*roles: str, model: str = "FOLDER") -> str:
    """Not as --model, which `harness analyse` lacks."""
    return " ".join(f"--set models.{role}.name={model}" for role in roles)


def _local(role: str, models: Mapping[str, TrainedModel]) -> dict[str, Any]:
    model = models[role]
    name = str(model.settings.get("name"))
    alike = [other for other in models if models[other].settings.get("name") == name]
    spec = BACKENDS.all().get(name.partition(":")[0].lower())
    if spec and not spec.create.capabilities & {"weights", "encoder"}:
        naming = _naming(*alike, model="MODEL")
        raise ConfigError(f"A checkpoint may not choose {name} as its {role}. To use it, name it with {naming}.")
    if folder := model.missing_folder:
        raise ConfigError(
            f"The checkpoint's {role} is the model in {folder}, which is not on this machine. "
            f"Name your copy with {_naming(*alike)}."
        )
    return model.safe_settings


def _of_a_copy(model: TrainedModel, named: str | Backend) -> dict[str, Any]:
    """How the model was run, such as its dtype, if the one that the user named must be a copy of it."""
    if not (model.base or model.missing_folder):
        return {}
    spec = BACKENDS.all().get(str(named).partition(":")[0].lower())
    return {
        key: value
        for key, value in model.safe_settings.items()
        if key not in WHERE_IT_WAS and (spec is None or declares(spec.options, "", key))
    }
