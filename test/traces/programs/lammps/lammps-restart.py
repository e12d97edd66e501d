"""LAMMPS, which overwrites its restart file beside a log and a binary trajectory that stay open."""
import time
from marks import SAVES, folder, only_rank_0, saving

only_rank_0()
import lammps

simulation = lammps.lammps(cmdargs=["-log", f"{folder}/log.lammps", "-screen", "none"])
simulation.commands_string(f"""
lattice fcc 0.8
region box block 0 6 0 6 0 6
create_box 1 box
create_atoms 1 box
mass 1 1
velocity all create 1 1
pair_style lj/cut 2.5
pair_coeff 1 1 1 1
fix 1 all nve
thermo_modify flush yes
dump 1 all atom 10 {folder}/trajectory.bin""")
for step in range(1, 3 * SAVES + 1):
    simulation.command("run 10 post no")
    time.sleep(0.25)
    if step % 3 == 0:
        with saving():
            simulation.command(f"write_restart {folder}/state.restart")
