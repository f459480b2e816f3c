"""Works through a schedule with processes on this machine."""

from collections.abc import Callable
from multiprocessing.connection import wait

from liequad.evaluation.study.schedule import Schedule
from liequad.evaluation.study.store import Store
from liequad.evaluation.study.worker import Wandb, Worker


def run_locally(schedule: Schedule, store: Store, count: int, wandb: Wandb | None, tick: Callable[[], None]) -> None:
    """Use up to `count` workers, and call `tick` about once a second."""
    workers: list[Worker] = []
    try:
        while True:
            for worker in workers:
                others = [other.env for other in workers if other.job]
                if worker.job is None and (job := schedule.take(worker.env, others)):
                    worker.start(job)
            while len(workers) < count and (job := schedule.take(None, [other.env for other in workers])):
                workers.append(Worker(store, wandb))
                workers[-1].start(job)
            if not (busy := [worker for worker in workers if worker.job]):
                return
            over = wait([worker.connection for worker in busy], timeout=1.0)
            for worker in busy:
                if worker.connection in over and not worker.finish():
                    worker.stop()
                    workers.remove(worker)
            tick()
    finally:
        for worker in workers:
            worker.stop()
