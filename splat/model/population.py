"""The splats under training with their optimiser state, and the edits that densification makes to them.

Nothing here reads a value back from the device.
"""

from dataclasses import dataclass

from torch import Tensor

from splat.backend import Workspace
from splat.ops.population import (
    Families,
    checked_opacities,
    displace,
    find_families,
    gather_splats,
    morton_order,
)
from splat.ops.step import Moments
from splat.ops.table import BUNDLE, OPACITY_LOGIT, Table

DEAD_OPACITY = 0.005
SCORE_FIELDS, SALIENCY = 3, 2


@dataclass
class Population:
    table: Table
    moments: Moments
    scores: Tensor  # (bundles, 3, 32): `ScoreField` of pointwise/backpropagate.h

    @classmethod
    def of(cls, table: Table, lean: bool = False) -> "Population":
        scores = table.core.new_zeros(table.bundles, SCORE_FIELDS, BUNDLE)
        return cls(table, Moments.zeros(table, lean), scores)

    def tensors(self) -> list[Tensor]:
        members = (*vars(self.table).values(), *vars(self.moments).values(), self.scores)
        return [member for member in members if isinstance(member, Tensor)]

    def __len__(self) -> int:
        return self.table.count

    def _per_splat(self, bundled: Tensor) -> Tensor:
        return bundled.flatten()[: len(self)]

    def opacities(self) -> Tensor:
        return self.table.column(OPACITY_LOGIT).sigmoid()

    def finite(self) -> Tensor:
        return checked_opacities(self.table) >= 0

    def alive_and_finite(self) -> tuple[Tensor, Tensor]:
        opacities = checked_opacities(self.table)
        return opacities > DEAD_OPACITY, opacities >= 0

    def mean_scores(self) -> Tensor:
        total, views, _ = self.scores.unbind(1)
        return self._per_splat(total / views.clamp(min=1)).nan_to_num(0.0, 0.0, 0.0)

    def saliencies(self) -> Tensor:
        return self._per_splat(self.scores[:, SALIENCY]).nan_to_num(0.0, 0.0, 0.0)

    def resample(self, workspace: Workspace, sources: Tensor, capacity: int = 0) -> Families:
        """Replaces the splats by copies of `sources`, in Morton order, so that views see whole bundles.

        Scores restart, and so does Adam for the members of families, who share their parent's saliency. The
        new tensors have room for `capacity` splats at least.
        """
        order = morton_order(self.table.core, len(self))
        sources, unchanged, families = find_families(workspace, sources, order)
        self.table.count, self.table.low_pass = len(sources), None
        for owner in (self.table, self.moments, self):
            for name in vars(owner):  # one tensor at a time, so that at most one exists twice
                if isinstance(getattr(owner, name), Tensor):
                    room = _room(getattr(owner, name))
                    restarts = owner is self.moments and name not in Moments.INHERITED
                    chosen = unchanged if restarts else sources
                    setattr(owner, name, gather_splats(workspace, getattr(owner, name), chosen, capacity))
                    if _room(getattr(owner, name)) > room:
                        workspace.backend.trim_cache()
        self.scores[:, :SALIENCY] = 0
        self.scores[:, SALIENCY:] /= families.size.clamp(min=1)
        return families

    def displace(self, offsets: Tensor) -> None:
        """Moves each splat by (bundles, 3, 32) standard deviations along its own axes."""
        displace(self.table, offsets)


def _room(tensor: Tensor) -> int:
    return tensor.untyped_storage().nbytes()
