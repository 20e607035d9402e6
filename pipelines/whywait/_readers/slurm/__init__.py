"""Slurm's own exports: sacct for jobs; sinfo, scontrol or slurm.conf for nodes; sacctmgr for the rest."""

from whywait._readers.slurm.reader import read, recognises

__all__ = ["read", "recognises"]
