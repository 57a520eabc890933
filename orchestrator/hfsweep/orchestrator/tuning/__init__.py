"""The only place that picks a winner. A cell has candidates, a schedule and one objective."""
