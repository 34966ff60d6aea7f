BACKEND: str
BACKENDS: tuple[str, ...]
BATCH_ROW_COUNT: int
SHORT_LANE_COUNT: int
HAS_FMA: bool
