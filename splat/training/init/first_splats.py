"""The first splats, from the sparse point cloud or from a splat file."""

import math
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from splat.backend import Workspace
from splat.config.training import ResolvedOptions
from splat.errors import UserError
from splat.model.population import Population
from splat.model.shards import joined
from splat.ops.population import draw_uniform, morton_order, random_key
from splat.ops.table import BUNDLE, LOG_SCALE, ROTATION, Table, bundle
from splat.splats import SH_C0, Splats
from splat.training.distributed.ranks import Ranks
from splat.training.init.spacing import SPACINGS
from splat.transform import Similarity, Vector

OPACITY = 0.5
MAX_LOGIT = 8.0  # formats that round opacity to 0 or 1 leave it no gradient
SCALE = 1.1  # of the spacing: splats that overlap cover the photos at once, and all get gradients
# Added to the log scales. A sphere's rotation has rounding for a gradient, and Adam would follow that.
UNEVEN = -0.05, 0.0, 0.05
MIN_SCALE, MAX_SCALE = 1e-5, 0.5  # camera radii
WITHIN_REACH = 0.8  # points that lie further out are brought in to this share of it


@dataclass(frozen=True)
class Initialiser:
    workspace: Workspace
    ranks: Ranks
    options: ResolvedOptions
    notes: list[str]  # gains what the user should know
    reach: float = math.inf  # of training, from the origin

    def population(self, points: Tensor, colors: Tensor) -> Population:
        """`points` are in the training frame."""
        options, device = self.options, self.workspace.backend.device
        limit = options.init.count or options.max_splats
        points, colors = points.to(device, torch.float32), colors.to(device) / 255
        points = points * (WITHIN_REACH * self.reach / points.norm(dim=1, keepdim=True)).clamp(max=1)
        if len(points) > limit:
            self.notes.append(
                f"The {len(points):,} points were thinned to {limit:,}, most where they are dense."
            )
            # Ranking by weight / Exp(1) draws without replacement in proportion to the weight.
            priority = self._scales(points) / -self._uniform("thinning", len(points)).log()
            kept = priority.argsort(descending=True, stable=True)[:limit]
            points, colors = points[kept], colors[kept]

        total, own = options.init.count or len(points), self._own(points)
        points, colors, scales, count = points[own], colors[own], self._scales(points)[own], len(own)
        table = Table.zeros(count, options.sh_degree, options.precision, device)
        logits = points.new_full((count, 1), math.log(OPACITY / (1 - OPACITY)))
        shapes = [scales.log()[:, None] + points.new_tensor(UNEVEN), points.new_zeros(count, 4)]
        table.core = bundle(torch.cat([points, *shapes, logits, (colors - 0.5) / SH_C0], 1))
        return self._multiplied(self._untrained(table), scales, self.ranks.share(total) if count else 0)

    def population_from(self, splats: Splats, offset: Vector | None, frame: Similarity) -> Population:
        """Starts from a splat file, whose coordinates are the input's less `offset`."""
        options, device = self.options, self.workspace.backend.device
        splats = (frame.inverse @ Similarity(translation=offset or (0, 0, 0))).splats(splats)
        if self.reach < math.inf:  # an earlier run's dome gives way to this one's
            splats = splats[splats.means.norm(dim=1) < self.reach]
        if not len(splats):
            raise UserError(f"init.splats={options.init.splats} holds no splats")
        if splats.linear_light != options.linear_light:
            raise UserError(f"{options.init.splats} needs linear_light={str(splats.linear_light).lower()}")
        if len(splats) > (limit := options.init.count or options.max_splats):
            self.notes.append(
                f"Of the file's {len(splats):,} splats, the {limit:,} that cover most were kept."
            )
            cover = F.logsigmoid(splats.opacity_logits) + splats.log_scales.sum(1) - splats.log_scales.amin(1)
            splats = splats[cover.topk(limit).indices]
        splats, missing = splats[self._own(splats.means)], (options.sh_degree + 1) ** 2 - splats.sh.shape[1]
        splats = replace(
            splats,
            rotations=F.normalize(splats.rotations),
            opacity_logits=splats.opacity_logits.clamp(-MAX_LOGIT, MAX_LOGIT),
            sh=F.pad(splats.sh, (0, 0, 0, missing)),
        )
        return self._untrained(self._table(splats).to(device))

    def extended(self, population: Population, splats: Splats) -> Population:
        """With this rank's share of more splats, which are in the training frame and on the CPU."""
        tables = population.table.to(splats.means.device), self._table(splats[self._own(splats.means)])
        return self._untrained(joined(tables).to(self.workspace.backend.device))

    def _untrained(self, table: Table) -> Population:
        return Population.of(table, self.options.optimizer.lean)

    def _table(self, splats: Splats) -> Table:
        table = Table.from_splats(splats)
        return table.quantised() if self.options.precision == "light" else table

    def _own(self, points: Tensor) -> Tensor:
        """The rows of this rank's shard."""
        order = morton_order(bundle(points.to(self.ranks.device, torch.float32)), len(points))
        return order[self.ranks.index :: self.ranks.count].to(points.device)

    def _multiplied(self, population: Population, scales: Tensor, count: int) -> Population:
        """Tops up to `count`.

        Sparse points get the most copies, which scatter over their parent and share its area.
        """
        if not count:
            return population
        ends = scales.double().cumsum(0)
        extra = count - len(scales)
        marks = (torch.arange(extra, dtype=ends.dtype, device=ends.device) + 0.5) * (ends[-1] / max(extra, 1))
        sources = torch.cat([torch.arange(len(scales), device=ends.device), torch.searchsorted(ends, marks)])
        families = population.resample(self.workspace, sources)

        core = population.table.core
        core[:, ROTATION] = F.normalize(self._normal("rotations", len(core), 4, BUNDLE), dim=1)
        if extra:
            population.displace((families.member > 0) * self._normal("copies", len(core), 3, BUNDLE))
            core[:, LOG_SCALE] -= 0.5 * families.size.clamp(min=1).log()
        return population

    def _scales(self, points: Tensor) -> Tensor:
        return (SCALE * SPACINGS[self.options.init.scale](points)).clamp(MIN_SCALE, MAX_SCALE)

    def _uniform(self, purpose: str, *shape: int) -> Tensor:
        """Valid until the next draw."""
        key = random_key(self.options.seed, purpose)
        return draw_uniform(self.workspace, key, math.prod(shape)).view(shape)

    def _normal(self, purpose: str, *shape: int) -> Tensor:
        return torch.special.ndtri(self._uniform(f"{purpose} {self.ranks.index}", *shape))
