"""PyCUDA's buffers, streams and events on a real GPU, around a kernel that needs no TensorRT."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from callguard.inference.tensorrt.cuda_stream import CudaStreamContext, run_batches
from callguard.inference.tensorrt.runtime import GpuError, get_first_gpu

pytestmark = pytest.mark.gpu

SHAPE = (4, 192, 192, 3)
KERNEL = """
__global__ void ends(const unsigned char *crops, float *scores, int bytes, int cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}  // Slow, so that a missing wait shows.
    const unsigned char *crop = crops + (size_t) blockIdx.x * bytes;
    scores[2 * blockIdx.x] = crop[0];
    scores[2 * blockIdx.x + 1] = crop[bytes - 1];
}
"""


@pytest.fixture
def streams():
    from pycuda.compiler import SourceModule

    gpu = get_first_gpu()

    def create_launcher(stream_context):
        arguments = (
            stream_context.device_crops,
            stream_context.device_scores,
            np.int32(np.prod(SHAPE[1:])),
            np.int32(40_000_000),
        )
        return lambda count: kernel(*arguments, block=(1, 1, 1), grid=(count, 1), stream=stream_context.stream)

    with gpu.use_context():
        module = SourceModule(KERNEL)
        kernel = module.get_function("ends")
        stream_contexts = [CudaStreamContext(gpu.driver, SHAPE, 2) for _ in range(2)]
    yield [(stream_context, create_launcher(stream_context)) for stream_context in stream_contexts]
    with gpu.use_context():
        for stream_context in stream_contexts:
            stream_context.close()


def check_round_trip(streams, count):
    crops = np.random.default_rng(count).integers(256, size=(count, *SHAPE[1:]), dtype=np.uint8)
    with get_first_gpu().use_context():
        scores = run_batches(streams, crops)
    np.testing.assert_array_equal(scores, crops.reshape(count, -1)[:, [0, -1]])


def test_scores_keep_the_order_of_crops_on_any_thread(streams):
    for count in (1, 4, 5, 8, 19, 2):
        check_round_trip(streams, count)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(check_round_trip, streams, 9).result()


def test_a_batch_is_uploaded_while_the_one_before_computes(streams):
    (first, _), (second, launch) = streams
    first_stream_busy = []

    def record_and_launch(count):
        second.stream.synchronize()  # The upload has finished.
        first_stream_busy.append(not first.stream.is_done())
        launch(count)

    check_round_trip([streams[0], (second, record_and_launch)], 8)
    assert first_stream_busy == [True]


def test_a_cuda_error_becomes_a_gpu_error_and_leaves_no_context_current():
    gpu = get_first_gpu()
    with pytest.raises(GpuError, match="out of memory"), gpu.use_context():
        gpu.driver.mem_alloc(1 << 50)
    assert gpu.driver.Context.get_current() is None
