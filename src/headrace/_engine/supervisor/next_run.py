"""What the next run of a job will do, going by what is on the disk now."""

from concurrent.futures import Future

from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.checkpoint.sealed import DamagedFileError
from headrace._engine.checkpoint.store import CheckpointStore
from headrace._engine.core import options
from headrace._engine.core.settings import Settings
from headrace._engine.storage.remote import start_daemon

_PATIENCE_SECONDS = 2


def next_run(store: CheckpointStore, settings: Settings, last_is: str | None = None) -> str:
    """A sentence without its full stop. With `last_is`, it starts by so naming the checkpoint."""
    who = "a run without --fresh" if settings[options.START_FRESH] else "the next run"
    start = settings[options.RECOVERY_PATH] or "the beginning"
    if not store.folder:
        return f"The next run starts from {start}, since execution.checkpointing.dir is not set"
    try:
        checkpoint = _resume_point(store)
    except DamagedFileError as error:
        return f"{who.capitalize()} cannot resume, and will be refused: {error}"
    except OSError as error:
        return f"It is not known whether {who} can resume from {store.folder}: {error}"
    if checkpoint and last_is:
        return f"The {last_is} is {checkpoint}; {who} resumes there"
    if checkpoint:
        return f"{who.capitalize()} resumes from {checkpoint}"
    if store.entry.checkpoints:
        return (
            f"The checkpoints in {store.folder} are gone, so the next run starts from {start} and "
            "repeats the output since then"
        )
    return f"The next run starts from {start}"


def _resume_point(store: CheckpointStore) -> Checkpoint | None:
    """A server that does not answer must not hold up the end of the job."""
    if not (store.folder or "").startswith(("hdfs:", "s3:")):
        return store.resume_point()
    answer = Future[Checkpoint | None]()

    def look() -> None:
        try:
            answer.set_result(store.resume_point())
        except Exception as error:
            answer.set_exception(error)

    start_daemon("headrace-next-run", look).join(_PATIENCE_SECONDS)
    if not answer.done():
        raise OSError(f"it did not answer within {_PATIENCE_SECONDS} s")
    return answer.result()
