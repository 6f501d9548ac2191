"""The user's own marks. They belong to an answer's words, so they serve every run that wrote them."""

from edge_heron.store.database import Store


def set_mark(store: Store, benchmark_name: str, subject: str, points: float | None) -> None:
    """None takes the mark away."""
    with store.transaction():
        store.db.execute(
            "DELETE FROM marks WHERE benchmark_name = ? AND subject = ?", [benchmark_name, subject]
        )
        if points is not None:
            store.db.execute("INSERT INTO marks VALUES (?, ?, ?)", [benchmark_name, subject, points])


def run_marks(store: Store, run: str) -> dict[str, float]:
    """All those on its benchmark, by subject."""
    sql = "SELECT subject, points FROM marks JOIN runs USING (benchmark_name) WHERE name = ?"
    return dict(store.db.execute(sql, [run]).fetchall())
