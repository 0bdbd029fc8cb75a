"""Answers a `JobHost`'s requests until its input closes."""

import asyncio
import inspect
import os
import sys
import traceback

from aitai_verifiers_jobs.process.blame import problem_from
from aitai_verifiers_jobs.process.environment import Environment
from aitai_verifiers_jobs.wire import Call, JobFault, Response


def answer(runner: asyncio.Runner, environment: Environment, call: Call) -> str:
    try:
        value = getattr(environment, call.method)(**call.arguments)
        value = runner.run(value) if inspect.iscoroutine(value) else value
        return Response(value=value).model_dump_json()
    except JobFault as fault:
        return Response(problems=fault.problems).model_dump_json()
    except BaseException as error:
        traceback.print_exc()
        fatal = not isinstance(error, Exception)  # sys.exit leaves the event loop half run.
        return Response(problems=(problem_from(error),), fatal=fatal).model_dump_json()


def main() -> None:
    # The job's prints go to the log, and its reads get nothing: the channel is on other numbers.
    requests, responses = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    environment = Environment()
    print(Response().model_dump_json(), file=responses, flush=True)
    with asyncio.Runner() as runner:
        for line in requests:
            response = answer(runner, environment, Call.model_validate_json(line))
            print(response, file=responses, flush=True)


if __name__ == "__main__":
    main()
