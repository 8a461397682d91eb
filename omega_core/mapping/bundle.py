"""Bundle adjustment: keyframes, landmarks and the camera, moved together until they agree."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from omega_core.map.keyframe import Keyframe
from omega_core.map.landmarks import among
from omega_core.map.snapshot import Snapshot, held_by
from omega_core.mapping import edits
from omega_core.mapping.config import MAPPING
from omega_core.mapping.motion import MotionResiduals
from omega_core.mapping.residuals import OWN, Residuals, Unknowns
from omega_core.mapping.schur import HELD, Prior, Schur, Step
from omega_core.tracking.config import TRACKING


class Bundle:
    """Adjusts the `free` keyframes and all their landmarks. The `held` keyframes lend their sightings and stay put."""

    def __init__(self, snapshot: Snapshot, free: Sequence[Keyframe], held: Sequence[Keyframe], focal: bool) -> None:
        self.snapshot, self.free, self.focal, self.keyframes = snapshot, len(free), focal, [*free, *held]
        self.ids = held_by(free)
        self.used = [among(keyframe.seen["id"], self.ids) for keyframe in self.keyframes]
        seen = np.concatenate([keyframe.seen[used] for keyframe, used in zip(self.keyframes, self.used, strict=True)])
        self.landmark = self.ids.searchsorted(seen["id"])
        self.schur = Schur(self.landmark, np.array([np.count_nonzero(used) for used in self.used]))
        self.residuals = Residuals(snapshot, self.keyframes, seen, self.schur.viewer, self.landmark)
        self.motion = MotionResiduals(snapshot, self.keyframes, self.free)

    def adjusted(self, steps: int) -> Snapshot:
        now, starts = Unknowns.of(self.snapshot, self.keyframes, self.ids), self.schur.starts
        for done in range(1, steps + 1):
            linear, links = self.residuals.linearised(now, starts[self.free]), self.motion.linearised(now.poses)
            step = self.schur.step(linear, self._rays(now), self._own_prior(now), self._shared_prior(now), links)
            self.motion.step(step.more)
            now = now.stepped(step.own, step.shared, step.moves)
            if done >= MAPPING.steps and self._has_converged(step):
                break
        if not (np.isfinite(now.points).all() and np.isfinite(now.poses).all()):
            return self.snapshot
        errors, rows = self.residuals.errors(now), self.snapshot.landmarks[self.ids]
        wrong = np.linalg.norm(errors[:, :2], axis=1) > TRACKING.inlier
        rows["point"], rows["covariance"] = now.points, step.covariances
        np.subtract.at(rows["sightings"], self.landmark[wrong], 1)
        keyframes = []
        for index, keyframe in enumerate(self.keyframes):
            dropped = np.flatnonzero(self.used[index])[wrong[starts[index] : starts[index + 1]]]
            seen = np.delete(keyframe.seen, dropped) if len(dropped) else keyframe.seen
            keyframes.append(replace(keyframe, pose=now.poses[index].copy(), seen=seen, bend=now.bends[index].copy()))
        return replace(
            edits.with_keyframes(edits.with_landmarks(self.snapshot, self.ids, rows), keyframes),
            camera=now.camera,
            readout=now.readout,
            readout_noise=max(float(step.shared_noise[2:].max()), MAPPING.least_readout_noise),
            focal_noise=min(self.snapshot.focal_noise, float(step.shared_noise[0]) if self.focal else np.inf),
            focal_pull=step.pull[0] * (abs(step.pull[0]) > MAPPING.clear_pull * step.pull[1]),
            depth_noise=self._depth_noise(now, errors[:, 2], ~wrong),
        )

    def misfit(self) -> float:
        """The mean robust loss in the images, of landmarks that are seen more than once."""
        errors = self.residuals.errors(Unknowns.of(self.snapshot, self.keyframes, self.ids))[:, :2]
        return float(np.log1p((errors**2).sum(1))[np.bincount(self.landmark)[self.landmark] > 1].mean())

    def _has_converged(self, step: Step) -> bool:
        """A focal length creeps, so it gets all its steps."""
        angles = step.own[:, :6] / np.repeat([self.keyframes[0].scene_depth, 1], 3)
        return not self.focal and bool(np.abs(angles).max() * self.snapshot.camera.fx < MAPPING.converged)

    def _depth_noise(self, now: Unknowns, gaps: np.ndarray, inlier: np.ndarray) -> float:
        """The running estimate of the network's error, from landmarks whose depth parallax alone has settled."""
        rays = self._rays(now)
        mean = self.schur.mean(rays / np.linalg.norm(rays, axis=1, keepdims=True))
        settled = (1 - (mean**2).sum(1) > MAPPING.settled_parallax**2)[self.landmark] & inlier & np.isfinite(gaps)
        if not (count := np.count_nonzero(settled)):
            return self.snapshot.depth_noise
        measured, weight = 1.48 * np.median(np.abs(gaps[settled])), count / (count + MAPPING.depth_noise_memory)
        return float(weight * max(measured, MAPPING.least_depth_noise) + (1 - weight) * self.snapshot.depth_noise)

    def _rays(self, now: Unknowns) -> np.ndarray:
        return now.points[self.landmark] - now.poses[self.residuals.viewer, :3, 3]

    def _own_prior(self, now: Unknowns) -> Prior:
        """Bends are drawn to zero, the more so the better the network has been."""
        stiffness, strain = np.zeros((2, self.free, OWN))
        stiffness[:, 7:] = (np.array(MAPPING.bend_noise) * self.snapshot.depth_noise) ** -2
        strain[:, 7:] = now.bends[: self.free, 1:]
        return Prior(stiffness, strain)

    def _shared_prior(self, now: Unknowns) -> Prior:
        """A calibration's focal length is a prior too, a tight one. Its distortion is taken as it is."""
        given, camera, lens, strain = self.snapshot.calibrated_focal, now.camera, (HELD, HELD), (0.0, 0.0)
        if self.focal and self.snapshot.calibrated:
            radial = MAPPING.calibration_noise**-4 if camera.radial else HELD  # left from a time when it did not stand
            lens, strain = (MAPPING.calibration_noise**-2, radial), (np.log(camera.fx / given), camera.radial)
        elif self.focal:
            lens, strain = (MAPPING.focal_noise**-2, MAPPING.radial_noise**-2), (0.0, camera.radial)
        sideways = np.array(camera.size) > min(camera.size)
        noise = np.where(sideways, MAPPING.sideways_readout, self.snapshot.readout_noise)
        drawn_to = np.where(sideways, 0.0, self.snapshot.readout)
        return Prior(np.array([*lens, *noise**-2]), np.array([*strain, *(now.readout - drawn_to)]))
