"""Slurm's own exports: sacct for jobs; sinfo, scontrol or slurm.conf for nodes; sacctmgr for the rest."""
