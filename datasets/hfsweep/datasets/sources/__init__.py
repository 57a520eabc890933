"""Where datasets come from: benchmarks, drawn data, and a path of your own."""
