#!/bin/sh
# Exports the last @DAYS@ days of a Slurm cluster for whywait. It only reads.
set -eC
umask 077
mkdir "$1"
TZ=UTC SLURM_TIME_FORMAT=%s SLURM_BITSTR_LEN=0 sacct -a -X -D -P --noconvert -S now-@DAYS@days -E now \
  -o JobID,Cluster,User,Account,Partition,QOS,State,Submit,Eligible,Start,End,ReqTRES,AllocTRES,NodeList \
  > "$1/sacct.txt"
