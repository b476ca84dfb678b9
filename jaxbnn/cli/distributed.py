"""The options that spread ``jaxbnn fit`` over devices and processes."""

import argparse
import re


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "several devices", "Every device is used without any of these."
    )
    group.add_argument(
        "--split",
        type=str.lower,
        choices=["auto", "chains", "rows"],
        help="what the devices share out (default: chains, unless the table is too large for one)",
    )
    group.add_argument(
        "--distributed",
        action="store_true",
        help="run one fit in all the processes that srun or mpirun has started",
    )
    group.add_argument("--coordinator", metavar="HOST:PORT", help="or: where process 0 listens,")
    group.add_argument("--processes", type=int, metavar="K", help="how many processes there are,")
    group.add_argument("--rank", type=int, metavar="I", help="and which this is, from 0")


def check(args: argparse.Namespace) -> None:
    given = [value is not None for value in (args.coordinator, args.processes, args.rank)]
    if not any(given):
        return
    if not all(given):
        raise ValueError("Give --coordinator, --processes and --rank together.")
    if not (found := re.fullmatch(r".+:([0-9]+)", args.coordinator)) or int(found[1]) >= 2**16:
        raise ValueError(f"--coordinator must be HOST:PORT, got {args.coordinator!r}.")
    if not 0 <= args.rank < args.processes:
        raise ValueError(f"--rank counts from 0, and must be below --processes {args.processes}.")


def join(args: argparse.Namespace) -> None:
    """Connect to the fit's other processes, if there are any."""
    import jax

    if not (args.coordinator or args.distributed):
        return
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    if args.coordinator:
        # JAX would listen on every interface. For a name it must: hosts map their own to loopback.
        is_address = re.fullmatch(r"([\d.]+|\[.+\]|localhost):\d+", args.coordinator)
        jax.distributed.initialize(
            args.coordinator,
            args.processes,
            args.rank,
            cluster_detection_method="deactivate",
            coordinator_bind_address=args.coordinator if is_address else None,
        )
        return
    try:
        jax.distributed.initialize()
    except ValueError as error:
        raise ValueError(
            f"--distributed found no srun or mpirun step ({error}) Give --coordinator instead."
        ) from None
