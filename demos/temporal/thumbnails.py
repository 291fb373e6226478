"""A Temporal workflow that fans out activities, one of which retries. The work is simulated.

thumbnails.py worker ADDRESS NAME    serve the task queue
thumbnails.py start ADDRESS          run the workflow once
"""

import asyncio
import signal
import sys
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.contrib.opentelemetry import TracingInterceptor
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

QUEUE = "thumbnails"
SECONDS = [1.1, 1.8, 0.9, 1.4, 2.2, 0.7]
FLAKY = 2


@activity.defn
async def resize(image: int) -> int:
    await asyncio.sleep(SECONDS[image])
    if image == FLAKY and activity.info().attempt == 1:
        raise ConnectionError("the image store timed out")
    return image


@workflow.defn
class Thumbnails:
    @workflow.run
    async def run(self) -> int:
        resized = [
            workflow.execute_activity(
                resize,
                image,
                start_to_close_timeout=timedelta(seconds=30),
                retry_policy=RetryPolicy(initial_interval=timedelta(seconds=0.5)),
            )
            for image in range(len(SECONDS))
        ]
        return len(await asyncio.gather(*resized))


def send_spans_as(name: str) -> None:
    """All that fanview needs: the SDK's usual exporter, which reads its endpoint from the environment."""
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=Resource({"service.name": name}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)


async def main(role: str, address: str, name: str = "client") -> None:
    send_spans_as(name)
    client = await Client.connect(address, interceptors=[TracingInterceptor()])
    if role == "start":
        count = await client.execute_workflow(Thumbnails.run, id=QUEUE, task_queue=QUEUE)
        print(f"resized {count} images")
        return
    stopped = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
    async with Worker(
        client,
        task_queue=QUEUE,
        workflows=[Thumbnails],
        activities=[resize],
        # With three slots each, both workers get some of the six activities.
        max_concurrent_activities=3,
        workflow_runner=UnsandboxedWorkflowRunner(),
    ):
        print("ready", flush=True)
        await stopped.wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
