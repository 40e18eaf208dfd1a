"""The other window settings that `check` tries, and its tables of what they would give."""

from collections.abc import Mapping
from typing import Any

from chunker.config.schema import Config, WindowSettings
from chunker.windows.counts import Counts, count_windows
from chunker.windows.unit_windows import Cutter, UnitWindows

_LENGTH_FACTORS = (2 / 3, 1, 4 / 3, 2)
_STRIDE_FACTORS = (1 / 4, 1 / 2, 1, 3 / 2, 2)
_TOP_KS = (1, 3, 5, 10, 20)


class Alternatives:
    """`limit` is the most tokens that the model takes."""

    def __init__(self, config: Config, limit: int | None) -> None:
        self._config, self._limit = config, limit
        self._yours = yours = config.explicit().windows
        self._sizes = _sizes_near(yours, limit)
        # Sentences take longer to cut, so they are not tried at every size. The last is mostly the best.
        other = "sentences" if config.boundaries == "tokens" else "tokens"
        self._others = {
            size: size.model_copy(update={"boundaries": other})
            for size in self._sizes
            if size.max_length == yours.max_length or size.stride == yours.stride or size == self._sizes[-1]
        }
        top_ks = [*sorted({*_TOP_KS, yours.top_k or 1}), None]
        self._top_ks = [yours.model_copy(update={"top_k": top_k}) for top_k in top_ks]

    def count(self, cutter: Cutter) -> dict[WindowSettings, Counts]:
        """What each gives for one unit."""
        ranked, counts = cutter.windows(self._config.with_windows(top_k=1)), {}
        for settings in self._top_ks:
            counts[settings] = count_windows(UnitWindows(ranked.room, ranked.all_cuts, self._with(settings)))
        for settings in {*self._sizes, *self._others.values()} - {self._yours}:
            counts[settings] = count_windows(cutter.windows(self._with(settings)))
        return counts

    def _with(self, settings: WindowSettings) -> Config:
        return self._config.model_copy(update={"windows": settings})

    def tables(self, units: list[dict[WindowSettings, Counts]]) -> dict[str, list[dict[str, Any]]]:
        counts = {settings: sum((unit[settings] for unit in units), Counts()) for settings in units[0]}
        return {"grid": self._grid(counts), "top_k": self._top_k_table(counts)}

    def _grid(self, counts: Mapping[WindowSettings, Counts]) -> list[dict[str, Any]]:
        """Give a row for each size, followed by one with the other boundaries if those were tried."""

        def cost(settings: WindowSettings) -> tuple[int, ...]:
            own, is_too_long = counts[settings], bool(self._limit and settings.max_length > self._limit)
            # The answers of a row that a setting rejects are lost too.
            return is_too_long, own.lost_answers - own.answers, own.rejected, own.tokens, settings != self._yours

        best = min(self._sizes, key=cost)
        best_of_all = min([best, *self._others.values()], key=cost)

        def row(settings: WindowSettings) -> dict[str, Any]:
            return {
                **settings.model_dump(include={"max_length", "stride", "boundaries"}),
                **counts[settings].model_dump(include={"windows", "tokens", "lost_answers", "rejected"}),
                "configured": settings == self._yours,
                "best": settings == best,
                "better": settings == best_of_all and settings != best,
            }

        rows = []
        for size in self._sizes:
            rows.append(row(size))
            if size in self._others:
                rows.append(row(self._others[size]))
        return rows

    def _top_k_table(self, counts: Mapping[WindowSettings, Counts]) -> list[dict[str, Any]]:
        """Without the values that would leave out no window, unless one is yours."""
        return [
            {
                "top_k": settings.top_k,
                "windows": own.windows + own.dropped_windows,  # all that a model would read to answer
                "lost_answers": own.lost_answers,
                "samples_with_answer": own.samples - own.unanswerable - own.lost_samples,
                "configured": settings == self._yours,
            }
            for settings in self._top_ks
            if (own := counts[settings]).outranked_windows or settings.top_k in (None, self._yours.top_k)
        ]


def _sizes_near(yours: WindowSettings, limit: int | None) -> list[WindowSettings]:
    """Round numbers, and no window longer than the model takes."""

    def near(value: int, factors: tuple[float, ...]) -> list[int]:
        unit = 1 << max(value.bit_length() - 4, 0)
        return sorted({value, *(round(value * factor / unit) * unit for factor in factors if factor != 1)})

    longest = max(limit or 2**31 - 1, yours.max_length)
    lengths = sorted({min(length, longest) for length in near(yours.max_length, _LENGTH_FACTORS)})
    strides = sorted({yours.stride, *near(yours.stride or yours.max_length // 4, _STRIDE_FACTORS)})
    return [
        yours.model_copy(update={"max_length": length, "stride": stride})
        for length in lengths
        for stride in strides
        if stride <= length * 0.8 or (length, stride) == (yours.max_length, yours.stride)
    ]
