"""The live scheduler, with its threads made to overlap by events and not by luck."""

import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from omega_core import Reconstructor, Settings, State
from omega_core.mapping.mapper import Mapper
from omega_core.offline import metrics
from omega_core.worker import Worker
from tests import worlds
from tests.worlds import Oracle, drive, play, straight


class Live:
    def __init__(self, network):
        self.reconstructor, self._ready = Reconstructor(Settings(), network), threading.Semaphore(0)
        self.worker = Worker(self.reconstructor, self._ready.release)

    def offer(self, frame):
        estimate = self.reconstructor.track(frame)
        self.worker.wake()
        return estimate

    def result(self):
        while not (result := next(self.worker.results(), None)):
            assert self._ready.acquire(timeout=60)
        return result

    def step(self, frame):
        self.offer(frame)
        return self.result()


@pytest.fixture
def live(request):
    def start(network):
        request.addfinalizer((started := Live(network)).worker.stop)
        return started

    return start


class Gate:
    """Holds up whichever thread passes, while it is shut."""

    def __init__(self):
        self.open, self.reached = threading.Event(), threading.Event()
        self.open.set()

    def __call__(self, value=None):
        if not self.open.is_set():
            self.reached.set()
        assert self.open.wait(60)
        return value


def test_the_same_schedule_gives_the_same_output_on_threads(live):
    world = straight().pick(range(15))
    threaded = live(Oracle(world))
    for frame, want in zip(world.frames, play(world.frames, Oracle(world))[1], strict=True):
        np.testing.assert_array_equal(threaded.step(frame).depth, want.depth)


def test_a_network_that_overlaps_tracking_gives_what_the_same_order_gives_on_one_thread(live):
    world, gate = drive().pick(range(31)), Gate()
    threaded, plain = live(Oracle(world, spoil=gate)), Reconstructor(Settings(), Oracle(world))
    threaded.step(world.frames[0]), plain.process(world.frames[0])
    for start in range(1, 31, 3):
        first, *others = world.frames[start : start + 3]
        gate.open.clear(), gate.reached.clear()
        plain.track(first), threaded.offer(first)
        late = plain.infer(plain.window())
        assert gate.reached.wait(60)
        for frame in others:
            threaded.reconstructor.mapping.submit(lambda: None).result()
            plain.track(frame), threaded.reconstructor.track(frame)
        gate.open.set()
        np.testing.assert_array_equal(threaded.result().depth, plain.integrate(late).depth)


@pytest.mark.parametrize("step", ["add_keyframe", "add_priors", "close_loop"])
def test_poses_go_on_while_the_mapper_is_held_up(live, monkeypatch, step):
    world, gate, work = straight().pick(range(30)), Gate(), getattr(Mapper, step)
    monkeypatch.setattr(Mapper, step, lambda *arguments: gate(work)(*arguments))
    threaded, poses = live(Oracle(world)), []
    for index, frame in enumerate(world.frames):
        if index == 10:
            gate.open.clear()
        elif index == 20:
            assert gate.reached.wait(60)
            gate.open.set()
        estimate = threaded.offer(frame)
        if 10 <= index < 20:
            list(threaded.worker.results())
        else:
            while (result := threaded.result()).estimate.stamp != frame.stamp:
                pass
            estimate = result.estimate
        assert estimate.state is State.TRACKING
        poses.append(estimate.pose)
    assert metrics.aligned_errors(np.array(poses), world.poses)[0].max() < 0.015


def test_poses_are_doubted_while_the_mapper_is_many_keyframes_behind(live):
    world, gate, estimates = drive().pick(range(60)), Gate(), []
    threaded = live(Oracle(world))
    for frame in world.frames[:20]:
        threaded.step(frame)
    gate.open.clear()
    threaded.reconstructor.mapping.submit(gate)
    frames = iter(world.frames[20:])
    for frame in frames:
        estimates.append(threaded.reconstructor.track(frame))
        if estimates[-1].state is not State.TRACKING:
            break
    gate.open.set()
    assert (estimates[-1].state, estimates[-1].reason[:29]) == (State.DEGRADED, "mapping is 4 keyframes behind")
    threaded.reconstructor.mapping.submit(lambda: None).result()
    assert threaded.offer(next(frames)).state is State.TRACKING


def test_a_network_that_raises_is_reported_and_tracking_carries_on(live):
    def spoil(prediction):
        if worlds.index_of(prediction.window.newest.stamp) in (0, 5):
            raise MemoryError("out of memory")
        return prediction

    world = straight().pick(range(8))
    threaded = live(Oracle(world, spoil=spoil))
    estimates = [threaded.step(frame).estimate for frame in world.frames]
    assert [each.state.value[0] for each in estimates] == list("lttttdtt")
    assert estimates[5].reason == "the network failed: out of memory"


def test_a_write_that_fails_leaves_the_map_whole(live, monkeypatch, caplog):
    world = straight().pick(range(20))
    threaded = live(Oracle(world))
    for frame in world.frames[:8]:
        threaded.step(frame)
    before = threaded.reconstructor.session.snapshot
    with monkeypatch.context() as broken:
        broken.setattr("omega_core.tracking.patches.sharpness", lambda *_: 1 / 0)
        broken.setattr("logging.Logger.callHandlers", lambda _, record: caplog.handler.emit(record))
        for frame in world.frames[8:14]:
            threaded.step(frame)
    assert "mapping failed: ZeroDivisionError" in caplog.text
    assert threaded.reconstructor.session.snapshot.landmarks.next_id == before.landmarks.next_id
    assert [threaded.step(frame) for frame in world.frames[14:]][-1].estimate.state is State.TRACKING
    assert len(threaded.reconstructor.session.snapshot.keyframes) > len(before.keyframes)


def test_the_warm_up_leaves_nothing_to_compile():
    script = """
import gc, numba
from omega_core.warm_up import warm_up
from tests.worlds import Oracle, drive, play

def compiled():
    loops = [each for each in gc.get_objects() if type(each) is numba.core.registry.CPUDispatcher]
    return {(loop.__name__, types) for loop in loops for types in loop.signatures if "omega" in loop.__module__}

world = drive().pick(range(30))
before = compiled()
warm_up()
assert (ready := compiled()) > before
play(world.frames, Oracle(world))
assert compiled() == ready, compiled() - ready
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[1])
