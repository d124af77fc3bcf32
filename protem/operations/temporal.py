"""Protem's side of the conversation with Temporal. Every call is bounded in time."""

import asyncio
import json
import logging
import re
from collections.abc import Collection
from contextlib import suppress
from datetime import timedelta
from functools import cache
from pathlib import Path

from temporalio.api.enums.v1 import IndexedValueType, TaskQueueType
from temporalio.api.operatorservice.v1 import (
    AddSearchAttributesRequest,
    ListSearchAttributesRequest,
)
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import (
    DescribeTaskQueueRequest,
    ListWorkflowExecutionsRequest,
)
from temporalio.client import Client, TLSConfig
from temporalio.common import TypedSearchAttributes, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode

from protem import tls
from protem.domain.delegation import Delegation
from protem.domain.errors import Invalid, Unavailable
from protem.settings import Settings
from protem.workflows import messages, visibility
from protem.workflows.messages import Signal, State

log = logging.getLogger(__name__)

# The SDK's own `rpc_timeout` does not bound a call while Temporal is down.
_PATIENCE_SECONDS = 5.0
# A worker that dies holds up an approval for this long.
_TASK_TIMEOUT = timedelta(seconds=2)
# Past this many signals under way, the rest are left to the worker's sweep.
_MOST_SIGNALS = 100
_KEYWORD = IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD
_ADDRESS = re.compile(r"([\w.-]+|\[[0-9a-fA-F:.]+\]):\d{1,5}")


def _read(path: Path | None) -> bytes | None:
    return path.read_bytes() if path else None


def _tls(settings: Settings) -> TLSConfig | bool:
    ca = settings.temporal_tls_ca_file
    cert, key = settings.temporal_tls_cert_file, settings.temporal_tls_key_file
    tls.check_authority("PROTEM_TEMPORAL_TLS_CA_FILE", ca)
    tls.check_pair("PROTEM_TEMPORAL_TLS", cert, key)
    if ca or cert:
        return TLSConfig(
            server_root_ca_cert=_read(ca), client_cert=_read(cert), client_private_key=_read(key)
        )
    # An API key never travels in the clear.
    return settings.temporal_tls or settings.temporal_api_key is not None


@cache
def _runtime() -> Runtime:
    """By itself the SDK's core would write to the terminal, in a format of its own."""
    forwarding = LogForwardingConfig(
        logging.getLogger("temporalio"), prepend_target_on_message=False
    )
    logs = LoggingConfig(LoggingConfig.default.filter, forwarding)
    return Runtime(telemetry=TelemetryConfig(logging=logs))


async def connect(settings: Settings, *, lazy: bool = False) -> Client:
    if not _ADDRESS.fullmatch(settings.temporal_address):
        raise Invalid(
            "invalid_setting",
            "PROTEM_TEMPORAL_ADDRESS must be a host and a port, such as temporal.example.com:7233.",
        )
    key = settings.temporal_api_key
    return await Client.connect(
        settings.temporal_address,
        namespace=settings.temporal_namespace,
        api_key=key.get_secret_value() if key else None,
        tls=_tls(settings),
        lazy=lazy,
        runtime=_runtime(),
    )


def signal_for(d: Delegation) -> Signal:
    """A signal announces what the store already holds. It carries nothing."""
    if d.status == "denied":
        return "deny"
    if d.status == "revoked":
        return "revoke"
    return "approve" if d.status == "pending" and d.votes else "refresh"


class Workflows:
    def __init__(self, client: Client, settings: Settings) -> None:
        self._client = client
        self._settings = settings
        self._under_way: set[asyncio.Task[bool]] = set()
        # Other installations may share the namespace, each with a queue of its own. A workflow
        # outlives its delegation while it retries notices, and then no longer counts.
        self._running = (
            f"WorkflowType = '{messages.WORKFLOW}' AND ExecutionStatus = 'Running' "
            f"AND {visibility.STATUS.name} IN ('pending', 'approved') "
            f"AND TaskQueue = {json.dumps(settings.temporal_task_queue, ensure_ascii=False)}"
        )

    def announce(self, changed: Collection[Delegation]) -> None:
        """Signal in the background, so that no caller waits for Temporal to take something away."""
        for d in changed:
            if len(self._under_way) >= _MOST_SIGNALS and d.status != "pending":
                continue
            task = asyncio.create_task(self.signal(d))
            self._under_way.add(task)
            task.add_done_callback(self._under_way.discard)

    async def signal(self, d: Delegation, *, even_if_completed: bool = False) -> bool:
        """Signal the workflow, starting it if need be. If this fails the sweep tries again."""
        state, reuse = State.of(d, d.created_at), WorkflowIDReusePolicy
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._client.start_workflow(
                    messages.WORKFLOW,
                    id=d.id,
                    task_queue=self._settings.temporal_task_queue,
                    start_signal=signal_for(d),
                    id_reuse_policy=reuse.ALLOW_DUPLICATE
                    if even_if_completed
                    else reuse.ALLOW_DUPLICATE_FAILED_ONLY,
                    task_timeout=_TASK_TIMEOUT,
                    search_attributes=TypedSearchAttributes(visibility.attributes(state)),
                    static_summary=visibility.summary(state),
                )
        except WorkflowAlreadyStartedError:
            pass
        except Exception as error:
            log.warning("Temporal did not take a signal for %s: %r", d.id, error)
            return False
        return True

    async def says_live(self, id: str) -> bool:
        """Whether the workflow holds that it made this grant live. No answer is a no."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                # The store learns of a mint a moment before the workflow does.
                while (status := await self._status(id)) in (None, "pending"):  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
                return status == "approved"
        log.warning("The workflow of %s did not answer its query", id)
        return False

    async def _status(self, id: str) -> str | None:
        try:
            state = await self._client.get_workflow_handle(id).query("state", result_type=State)
        except Exception as error:
            log.debug("The query of %s failed: %r", id, error)
            return None
        return state.status if state else None

    async def count_running(self) -> int:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            return (await self._client.count_workflows(self._running)).count

    async def running(self) -> set[str]:
        # `list_workflows` would decode all that it is told of each, and hold up calls meanwhile.
        request = ListWorkflowExecutionsRequest(
            namespace=self._client.namespace, query=self._running, page_size=1000
        )
        ids: set[str] = set()
        async with asyncio.timeout(12 * _PATIENCE_SECONDS):
            while True:
                page = await self._client.workflow_service.list_workflow_executions(
                    request, retry=True
                )
                ids.update(found.execution.workflow_id for found in page.executions)
                if not page.next_page_token:
                    return ids
                request.next_page_token = page.next_page_token

    async def wait_for_worker(self) -> None:
        """Return once some worker is asking Temporal for Protem's workflows."""
        request = DescribeTaskQueueRequest(
            namespace=self._client.namespace,
            task_queue=TaskQueue(name=self._settings.temporal_task_queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        describe = self._client.workflow_service.describe_task_queue
        try:
            async with asyncio.timeout(12 * _PATIENCE_SECONDS):
                while not (await describe(request, retry=True)).pollers:  # noqa: ASYNC110
                    await asyncio.sleep(0.02)
        except (TimeoutError, RPCError):
            raise self._unreachable("no worker has reached it") from None

    async def register_search_attributes(self) -> None:
        service, namespace = self._client.operator_service, self._client.namespace
        wanted = {key.name for key in visibility.KEYS}
        try:
            async with asyncio.timeout(6 * _PATIENCE_SECONDS):
                known = await service.list_search_attributes(
                    ListSearchAttributesRequest(namespace=namespace), retry=True
                )
                if missing := wanted - known.custom_attributes.keys():
                    request = AddSearchAttributesRequest(
                        namespace=namespace,
                        search_attributes=dict.fromkeys(missing, _KEYWORD),
                    )
                    await service.add_search_attributes(request, retry=True)
        except RPCError as error:
            if error.status == RPCStatusCode.PERMISSION_DENIED:
                # Temporal Cloud lets only its own console and tools add them.
                log.warning(
                    "Temporal would not let Protem add search attributes. No workflow starts "
                    "until the namespace has these, of type Keyword: %s",
                    ", ".join(sorted(wanted)),
                )
            elif error.status != RPCStatusCode.ALREADY_EXISTS:
                raise self._unreachable(error.message) from None
        except (TimeoutError, RuntimeError) as error:
            raise self._unreachable(" ".join(str(error).split()) or "no answer") from None

    def _unreachable(self, cause: str) -> Unavailable:
        return Unavailable(
            "temporal_unavailable",
            f"Temporal at {self._settings.temporal_address} cannot be used ({cause}). "
            "Check PROTEM_TEMPORAL_ADDRESS, its namespace, and its TLS or API key.",
        )

    async def close(self) -> None:
        if self._under_way:
            await asyncio.wait(self._under_way, timeout=1)
        for task in self._under_way:
            task.cancel()
