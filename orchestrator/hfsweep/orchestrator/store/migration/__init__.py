"""All that hfsweep knows of earlier releases' stores. The rest of the code knows one format."""
