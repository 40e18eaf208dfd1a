"""The other window settings that `chunker check` tries, and its tables of what they give."""

from collections.abc import Mapping
from typing import Any

from chunker.config.schema import Config, WindowSettings
from chunker.windows.counts import Counts, count_windows
from chunker.windows.unit_windows import Cutter, UnitWindows

_LENGTH_FACTORS = (2 / 3, 1, 4 / 3, 2)
_STRIDE_FACTORS = (1 / 4, 1 / 2, 1, 3 / 2, 2)
_TOP_KS = (1, 3, 5, 10, 20)


class Alternatives:
    """Window settings near the configured ones. `limit` is the most tokens that the model takes."""

    def __init__(self, config: Config, limit: int | None) -> None:
        configured = config.explicit().windows
        self._config = config
        self._limit = limit
        self._configured = configured
        self._sizes = _sizes_near(configured, limit)
        # Sentences take longer to cut, so they are not tried at every size. The largest size is mostly the best.
        other = "sentences" if config.boundaries == "tokens" else "tokens"
        self._other_boundaries = {
            size: size.model_copy(update={"boundaries": other})
            for size in self._sizes
            if size.max_length == configured.max_length or size.stride == configured.stride or size == self._sizes[-1]
        }
        top_ks = [*sorted({*_TOP_KS, configured.top_k or 1}), None]
        self._top_ks = [configured.model_copy(update={"top_k": top_k}) for top_k in top_ks]

    def count(self, cutter: Cutter) -> dict[WindowSettings, Counts]:
        """Count what each setting gives for one unit."""
        ranked = cutter.windows(self._config.with_windows(top_k=1))  # every top_k shares these cuts and their ranks
        counts = {}
        for settings in self._top_ks:
            counts[settings] = count_windows(UnitWindows(ranked.capacity, ranked.all_cuts, self._config_with(settings)))
        for settings in {*self._sizes, *self._other_boundaries.values()} - {self._configured}:
            counts[settings] = count_windows(cutter.windows(self._config_with(settings)))
        return counts

    def _config_with(self, settings: WindowSettings) -> Config:
        return self._config.model_copy(update={"windows": settings})

    def tables(self, units: list[dict[WindowSettings, Counts]]) -> dict[str, list[dict[str, Any]]]:
        counts = {settings: sum((unit[settings] for unit in units), Counts()) for settings in units[0]}
        return {"grid": self._grid(counts), "top_k": self._top_k_table(counts)}

    def _grid(self, counts: Mapping[WindowSettings, Counts]) -> list[dict[str, Any]]:
        """Return a row for each size, followed by one with the other boundaries if those were tried."""

        def cost(settings: WindowSettings) -> tuple[int, ...]:
            own = counts[settings]
            is_too_long = bool(self._limit and settings.max_length > self._limit)
            # The answers of a row that a setting rejects are lost too.
            return is_too_long, own.lost_answers - own.answers, own.rejected, own.tokens, settings != self._configured

        best = min(self._sizes, key=cost)
        best_of_all = min([best, *self._other_boundaries.values()], key=cost)

        def row(settings: WindowSettings) -> dict[str, Any]:
            return {
                **settings.model_dump(include={"max_length", "stride", "boundaries"}),
                **counts[settings].model_dump(include={"windows", "tokens", "lost_answers", "rejected"}),
                "configured": settings == self._configured,
                "best": settings == best,
                "better": settings == best_of_all and settings != best,
            }

        rows = []
        for size in self._sizes:
            rows.append(row(size))
            if size in self._other_boundaries:
                rows.append(row(self._other_boundaries[size]))
        return rows

    def _top_k_table(self, counts: Mapping[WindowSettings, Counts]) -> list[dict[str, Any]]:
        """Return a row for each top_k that leaves out a window, for the configured one and for none."""
        rows = []
        for settings in self._top_ks:
            own = counts[settings]
            if own.outranked_windows or settings.top_k in (None, self._configured.top_k):
                row = {
                    "top_k": settings.top_k,
                    "windows": own.windows + own.dropped_windows,  # all that a model would read to answer
                    "lost_answers": own.lost_answers,
                    "samples_with_answer": own.samples - own.unanswerable - own.lost_samples,
                    "configured": settings == self._configured,
                }
                rows.append(row)
        return rows


def _sizes_near(configured: WindowSettings, limit: int | None) -> list[WindowSettings]:
    """Return settings with round lengths and strides, none of them longer than the model takes."""

    def near(value: int, factors: tuple[float, ...]) -> list[int]:
        step = 1 << max(value.bit_length() - 4, 0)
        return sorted({value, *(round(value * factor / step) * step for factor in factors if factor != 1)})

    longest = max(limit or 2**31 - 1, configured.max_length)
    lengths = sorted({min(length, longest) for length in near(configured.max_length, _LENGTH_FACTORS)})
    strides = sorted({configured.stride, *near(configured.stride or configured.max_length // 4, _STRIDE_FACTORS)})
    return [
        configured.model_copy(update={"max_length": length, "stride": stride})
        for length in lengths
        for stride in strides
        if stride <= length * 0.8 or (length, stride) == (configured.max_length, configured.stride)
    ]
