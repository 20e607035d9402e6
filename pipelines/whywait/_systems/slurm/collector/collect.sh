#!/bin/sh
# Exports a Slurm cluster's history and settings for whywait. Every Slurm command here only reads.
# Usage: sh collect.sh FOLDER [DAYS]
set -u
umask 077
export TZ=UTC LC_ALL=C SLURM_TIME_FORMAT=%s SLURM_BITSTR_LEN=0
unset SLURM_CLUSTERS SLURM_JSON SLURM_YAML SPRIO_FORMAT

say() { printf '%s\n' "$*" >&2; }
fail() { say "$*"; exit 1; }
moment() { date -d "@$1" +%Y-%m-%dT%H:%M:%S; }

folder=${1:-} days=${2:-@DAYS@}
case $folder in '') fail "Usage: sh $0 FOLDER [DAYS]" ;; /*) ;; *) folder=./$folder ;; esac
case $days in *[!0-9]* | 0* | ?????*) fail "DAYS should be a whole number from 1 to 9999." ;; esac
command -v sacct > /dev/null || fail "sacct is not on the PATH. Run this on a login node of the cluster."
mkdir -p "$folder" || exit 1
[ -z "$(ls -A "$folder")" ] || fail "$folder is not empty. Name a new folder."
# Files appear only when all are written, so a run that is stopped leaves none.
work=$folder/.collecting
mkdir "$work" || exit 1
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM
since=$(($(date +%s) - days * 86400))

# The filters. What they drop never reaches the disk.

# Of SubmitLine, only the options that whywait reads. The rest may hold secrets.
sacct_rows() {
  awk -v kept=' @OPTIONS@ ' \
    -v short='@SHORT_OPTIONS@' \
    -v flags=' @FLAGS@ ' '
    function options(line,   word, count, i, out, batch, name, value, whole, at) {
      count = split(line, word, " ")
      out = word[1]; sub(/.*\//, "", out)
      batch = out ~ /sbatch$/
      for (i = 2; i <= count; i++) {
        if (match(word[i], /^--[A-Za-z0-9_-]+/)) {
          name = substr(word[i], 3, RLENGTH - 2); value = substr(word[i], RLENGTH + 1)
          whole = sub(/^=/, "", value) || index(flags, " " name " ") || (batch && name == "wait")
        } else if (word[i] ~ /^-[A-Za-z0-9_]/) {
          name = substr(word[i], 2, 1); value = substr(word[i], 3)
          whole = value != "" || index("@SHORT_FLAGS@", name) || (batch && name == "W")
          at = index(short, name "=")
          name = at ? substr(short, at + 2) : ""; sub(/ .*/, "", name)
        } else break
        if (name == "wrap") break
        if (!whole) value = word[++i]
        if (value != "" || !index(flags, " " name " ")) value = "=" value
        if (name != "" && index(kept, " " name " ")) out = out " --" name value
      }
      return out
    }
    NR == 1 { mark = substr($0, 6, 1); columns = split($0, field, mark) }
    # The further lines of a name are joined to it, and those of a SubmitLine are dropped.
    row == "" && NR > 1 && (split($0, field, mark) < 3 || field[2] !~ /^[0-9]+$/) { next }
    {
      row = row == "" ? $0 : row " " $0
      if (split(row, field, mark) < columns) next
      for (i = 1; i < columns; i++) printf "%s|", field[i]
      print NR == 1 ? field[columns] : options(field[columns])
      row = ""
    }'
}

# Without Command, WorkDir, SubmitLine, comments, paths and addresses.
job_lines() {
  awk '/^JobId=[0-9]+ / { if (NR > 1) print ""; print; free = 0; next }
    /^ +(Command|SubmitLine|WorkDir|[A-Za-z]*Comment|Extra)=/ { free = 1 }
    /^   TresPer[A-Za-z]+=[^ ]*$/ || /^No jobs in the system$/ { print; next }
    !free && /^   (UserId|Priority|JobState|Requeue|RunTime|SubmitTime|StartTime|Partition|ReqNodeList)=/
    !free && /^   (NodeList|NumNodes|(Req|Alloc)?TRES|Features|Reservation|OverSubscribe)=/'
}

node_lines() { awk '!/^ +(Comment|Extra)=/'; }

# Only the keys that bear on scheduling, since others and comments may hold passwords.
KEYS='@KEYS@'
IS_KEPT='function is_kept(key,   pattern) {
  pattern = ENVIRON["KEYS"]; gsub(/\*/, ".*", pattern); gsub(/[ \n]+/, "|", pattern)
  return tolower(key) ~ ("^(" pattern ")$")
}'
export KEYS

shown_settings() { awk "$IS_KEPT"' /^Configuration data as of / || ($2 == "=" && is_kept($1))'; }

# One file, with the text of each included file in place of its Include line.
settings_in() {
  MAIN=$1 awk "$IS_KEPT"'
    function copy(path,   status, text, line, out, pair, key, whole, name) {
      if (path in open) return 0
      open[path]
      while ((status = (getline text < path)) > 0) {
        if (match(text, /(^|[^\\])#/)) text = substr(text, 1, RSTART + RLENGTH - 2)
        sub(/[ \t\r]+$/, "", text)
        line = line text
        if (sub(/\\$/, "", line)) continue
        sub(/^[ \t]+/, "", line)
        if (tolower(line) ~ /^include[ \t]/) {
          name = line; sub(/^[^ \t]+[ \t]+/, "", name); gsub(/%c/, cluster, name)
          if (!copy(name ~ /^\// ? name : beside name)) {
            print line
            print "Warning: the included file " name " cannot be read, and is left out." | "cat >&2"
          }
        } else {
          out = ""
          whole = tolower(line) ~ /^(nodename|nodeset|partitionname|switchname|blockname|blocksizes)[ \t]*=/
          while (match(line, /[A-Za-z0-9_.]+[ \t]*[-*+\/]?=[ \t]*("[^"]*"|[^ \t]*)/)) {
            key = pair = substr(line, RSTART, RLENGTH); line = substr(line, RSTART + RLENGTH)
            sub(/[^A-Za-z0-9_.].*/, "", key)
            if (tolower(key) == "clustername") { cluster = tolower(pair); gsub(/.*=[ \t]*|"/, "", cluster) }
            if (whole || is_kept(key)) out = out (out == "" ? "" : " ") pair
          }
          if (out != "") print out
        }
        line = ""
      }
      close(path); delete open[path]
      return status == 0
    }
    BEGIN { beside = ENVIRON["MAIN"]; sub(/[^\/]*$/, "", beside); exit !copy(ENVIRON["MAIN"]) }'
}

# try FILTER COMMAND...: leaves the filtered output in $work/.out and any complaint in $work/.err.
try() {
  filter=$1; shift
  { "$@" < /dev/null 2> "$work/.err"; echo $? > "$work/.status"; } | "$filter" > "$work/.out" &&
    [ "$(cat "$work/.status")" = 0 ]
}

# keep FILE FILTER COMMAND...: whywait can do without any of these.
keep() {
  file=$1; shift
  if try "$@"; then
    cat "$work/.err" >&2
    [ ! -s "$work/.out" ] || mv "$work/.out" "$work/$file"
  else
    say "Warning: $file is left out, since $2 failed: $(cat "$work/.err")"
  fi
}

# The jobs, a week at a time, or in shorter pieces if MaxQueryTimeRange or the size of an answer demands it.
from=$since step=604800
while :; do
  to=$((from + step)) end=now
  [ "$to" -ge "$(date +%s)" ] || end=$(moment "$to")
  try sacct_rows sacct -a -X -D -P --noconvert --delimiter="$(printf '\037')" \
    -S "$(moment "$from")" -E "$end" \
    -o JobID,JobIDRaw,Cluster,User,Account,Partition,QOS,Priority,State,Reason,Flags,Reservation,Constraints,Submit,Eligible,Start,End,ElapsedRaw,Suspended,TimelimitRaw,NNodes,ReqTRES,AllocTRES,NodeList,JobName,SubmitLine
  status=$?
  if grep -Eq 'Too wide of a date range|exceeds size limit' "$work/.err"; then
    status=1 step=$((step > 86400 ? 86400 : step / 2))
    [ "$step" -lt 30 ] || continue
  fi
  [ "$status" = 0 ] || fail "sacct failed: $(cat "$work/.err")"
  cat "$work/.err" >&2
  [ "$from" = "$since" ] && first=1 || first=2 # one header
  tail -n "+$first" "$work/.out" >> "$work/sacct.txt" || exit 1
  [ "$end" != now ] || break
  from=$to
done

keep jobs.txt job_lines scontrol -a show job
keep now.txt cat date +%s
keep sprio.txt cat sprio -l
keep sshare.txt cat sshare -a -l -P
keep nodes.txt node_lines scontrol -a show node
keep partitions.txt cat scontrol -a show partition
keep reservations-now.txt cat scontrol show reservation
keep config.txt shown_settings scontrol show config
keep associations.txt cat sacctmgr -P show assoc \
  format=Cluster,Account,ParentName,User,Partition,Share,GrpTRES,GrpJobs,MaxJobs,GrpTRESMins,GrpTRESRunMins,GrpWall,ID
keep qos.txt cat sacctmgr -P show qos \
  format=Name,Priority,GraceTime,Preempt,PreemptExemptTime,PreemptMode,Flags,UsageThres,UsageFactor,GrpTRES,GrpTRESMins,GrpTRESRunMins,GrpJobs,GrpSubmit,GrpWall,MaxTRES,MaxTRESPerNode,MaxTRESMins,MaxWall,MaxTRESPU,MaxJobsPU,MaxSubmitJobsPerUser,MaxTRESPA,MaxJobsPA,MaxSubmitJobsPerAcct,MinTRES,LimitFactor,MaxTRESRunMinsPU,MaxTRESRunMinsPA
keep events.txt cat sacctmgr -P show event start="$(moment "$since")"
keep reservations.txt cat sacctmgr -P show reservation \
  start="$(moment "$since")" end="$(moment $(($(date +%s) + 365 * 86400)))" \
  format=Cluster,Name,TRES,TimeStart,TimeEnd,Flags,NodeName,Associations

shown() { [ ! -f "$work/config.txt" ] || sed -n "s/^$1 *= *//p" "$work/config.txt"; }

# A configless site may have no slurm.conf here. Then config.txt and partitions.txt serve in its place.
topology=
set -- "$(shown SLURM_CONF)" /etc/slurm/slurm.conf /run/slurm/conf/slurm.conf
[ -z "${SLURM_CONF:-}" ] || set -- "$SLURM_CONF"
for conf; do
  if [ -f "$conf" ] && [ -r "$conf" ]; then
    keep slurm.conf cat settings_in "$conf"
    topology=$(dirname "$conf")/topology.conf
    break
  fi
done
if [ -r "$topology" ]; then
  keep topology.conf cat settings_in "$topology"
else
  case $(shown TopologyPlugin) in *tree | *block) keep topology.conf cat scontrol show topology ;; esac
fi

case $(shown PrivateData) in
  '' | none) ;;
  *) say "Warning: the site sets PrivateData. Unless you are a Slurm operator, others' records are missing." ;;
esac
mv -n "$work"/* "$folder"
