/* The tables that the loader demands of every driver, and that this one leaves empty. */
#include <level_zero/ze_api.h>

#define EMPTY(name)                                                                                \
  ZE_DLLEXPORT ze_result_t name##ProcAddrTable(ze_api_version_t version, void *table) {            \
    (void)version;                                                                                 \
    (void)table;                                                                                   \
    return ZE_RESULT_SUCCESS;                                                                      \
  }

/* clang-format off */
EMPTY(zeGetDeviceExp) EMPTY(zeGetEventExp) EMPTY(zeGetFabricEdgeExp) EMPTY(zeGetFabricVertexExp)
EMPTY(zeGetImageExp) EMPTY(zeGetImage) EMPTY(zeGetPhysicalMem) EMPTY(zeGetSampler)
EMPTY(zeGetVirtualMem) EMPTY(zesGetDevice) EMPTY(zesGetDiagnostics) EMPTY(zesGetDriver)
EMPTY(zesGetEngine) EMPTY(zesGetFabricPort) EMPTY(zesGetFan) EMPTY(zesGetFirmware)
EMPTY(zesGetFrequency) EMPTY(zesGetLed) EMPTY(zesGetMemory) EMPTY(zesGetPerformanceFactor)
EMPTY(zesGetPower) EMPTY(zesGetPsu) EMPTY(zesGetRas) EMPTY(zesGetScheduler) EMPTY(zesGetStandby)
EMPTY(zesGetTemperature) EMPTY(zetGetCommandList) EMPTY(zetGetContext) EMPTY(zetGetDebug)
EMPTY(zetGetDevice) EMPTY(zetGetKernel) EMPTY(zetGetMetricGroupExp) EMPTY(zetGetMetricGroup)
EMPTY(zetGetMetric) EMPTY(zetGetMetricQueryPool) EMPTY(zetGetMetricQuery)
EMPTY(zetGetMetricStreamer) EMPTY(zetGetModule) EMPTY(zetGetTracerExp)
    /* clang-format on */
