"""All that an attempt is told. Plain data, so that it can travel to another machine."""

import shutil
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ariadne_kit.project.config import AgentConfig, Config, ProcessSpec, Task
from ariadne_kit.records.paths import artifacts_folder, run_manifest
from ariadne_kit.records.run import RunRecord
from ariadne_kit.repo import WorkspaceRequest, remove_tree


class AttemptRequest(Struct, frozen=True, kw_only=True):
    root: str
    """The project root. The record goes to `.ariadne/runs/<run_id>/` under it."""
    run_id: str
    batch_id: str
    plan_id: str
    attempt: int = 1
    trial: int = 1
    task: Task
    agent_name: str | None
    """None runs preparation and verification alone."""
    config: Config
    config_path: str
    workspace: WorkspaceRequest
    feedback: str | None = None
    """What went wrong last time, to follow the prompt."""
    compatibility_warnings: tuple[str, ...] = ()
    keep_exhibits: bool = False
    """Copy the files that a judge will need before the workspace goes."""
    regrades: RunRecord | None = None
    """The earlier attempt whose patch is the seal's change. Its agent's doings count here too."""
    origin: str | None = None
    """The project's root, where `root` is another folder. A sandbox hides both."""
    concurrency: int = 1

    @property
    def agent(self) -> AgentConfig | None:
        return self.config.agents[self.agent_name] if self.agent_name else None

    @property
    def is_trial(self) -> bool:
        return self.workspace.seal is not None

    @property
    def may_search(self) -> bool:
        """Whether the agent's provider may search the web for it, where the fix may be found."""
        return not (self.is_trial and self.config.sandbox)

    @property
    def prompt(self) -> str:
        return f"{self.task.prompt}\n\n{self.feedback}" if self.feedback else self.task.prompt

    @property
    def verification(self) -> tuple[ProcessSpec, ...]:
        return self.config.checks_for(self.task.verify)

    @property
    def artifacts(self) -> Path:
        return Path(self.root, artifacts_folder(self.run_id, self.task.id))

    @property
    def inputs(self) -> tuple[Path, ...]:
        """The only files that a sealed attempt reads. Each is named after its content."""
        return self.workspace.seal.files if self.workspace.seal else ()

    def keep_only_logs(self, folder: Path) -> None:
        """For an attempt that is no agent's, and so stays out of the history. This blocks."""
        remove_tree(folder)
        folder.mkdir(parents=True)
        for log in self.artifacts.glob("*.log"):
            shutil.move(log, folder)
        remove_tree(Path(self.root, run_manifest(self.run_id)).parent)

    def relocated(
        self, *, root: Path, inputs: Path, git_settings: tuple[str, ...] = ()
    ) -> "AttemptRequest":
        """A sealed request for a machine that has copies of `self.inputs` in the folder `inputs`.

        `root` needs no project: it only receives the record. `git_settings` are that machine's.
        """
        assert self.workspace.seal is not None
        seal = replace(
            self.workspace.seal, folder=str(inputs.absolute()), git_settings=git_settings
        )
        workspace = replace(self.workspace, seal=seal, retention="never")
        origin = self.origin or self.root
        return replace(self, root=str(root.absolute()), origin=origin, workspace=workspace)
