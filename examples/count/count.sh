#!/bin/sh -e
# Counts to its argument, or to 20. Rank 0 notes each step in /checkpoints, if the job has that folder, and each member starts from there.
step=$(cat /checkpoints/step 2>/dev/null || echo 0)
echo "rank $JOBWIRE_RANK of $JOBWIRE_SIZE starts at step $step"
while [ "$step" -lt "${1:-20}" ]; do
  sleep 2
  step=$((step + 1))
  echo "step $step"
  if [ "$JOBWIRE_RANK" = 0 ] && [ -d /checkpoints ]; then echo $step >/checkpoints/step; fi
done
echo "rank $JOBWIRE_RANK has reached step $step"
