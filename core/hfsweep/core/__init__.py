"""What all packages share: components and their ids, plug-ins, errors, random streams, the HFS search."""
