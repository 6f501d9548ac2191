"""Memory limits, processors and sensors, on fake sysfs trees."""

import json
import os
import shutil
import subprocess
import sys
import time

import pytest

from edge_heron.device import sensors
from edge_heron.device.hardware import gpu_present, machine_name, usable_cores
from edge_heron.device.memory import available_bytes, cgroup_room_bytes
from edge_heron.device.meter import Meter
from tests.support.cli import invoke, refusal, report

INA = "sys/bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon3/"
RAPL = "sys/class/powercap/intel-rapl:0/"
ZONE = "sys/devices/virtual/thermal/thermal_zone"


def tree(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{content}\n")
    return root


def rails(*channels):
    files = {}
    for number, label, millivolts, milliamps in channels:
        files |= {
            f"{INA}in{number}_label": label,
            f"{INA}in{number}_input": millivolts,
            f"{INA}curr{number}_input": milliamps,
        }
    return files


@pytest.mark.parametrize(
    ("channels", "watts"),
    [
        (
            [(1, "VDD_IN", 5000, 2000), (2, "VDD_CPU_GPU_CV", 5000, 900), (7, "sum of shunt voltages", 9, 9)],
            10,
        ),
        (
            [
                (1, "VDD_GPU_SOC", 20000, 500),
                (2, "VDD_CPU_CV", 20000, 100),
                (3, "VIN_SYS_5V0", 5000, 600),
                (4, "VDDQ_VDD2_1V8AO", 5000, 99),
            ],
            15,
        ),
    ],
)
def test_a_jetsons_rails_are_counted_once(tmp_path, channels, watts):
    assert sensors.energy_sensor(tree(tmp_path, rails(*channels))).joules(2) == pytest.approx(2 * watts)


def test_a_laptops_counter_wraps(tmp_path):
    tree(tmp_path, {RAPL + "energy_uj": 9_000_000, RAPL + "max_energy_range_uj": 10_000_000})
    sensor = sensors.energy_sensor(tmp_path)
    tree(tmp_path, {RAPL + "energy_uj": 2_000_000})
    assert sensor.joules(1) == 3


def test_the_meter_sums_energy_and_keeps_the_hottest_zone(tmp_path):
    zones = {f"{ZONE}0/temp": 48500, f"{ZONE}1/temp": -256000, f"{ZONE}2/temp": "", f"{ZONE}3/temp": 61250}
    meter = Meter(
        tree(tmp_path, rails((1, "VDD_IN", 5000, 2000)) | zones | {"proc/device-tree/model": "Orin Nano\0"})
    )
    reading = meter.reading(now=time.monotonic() + 30)
    assert reading.joules == pytest.approx(10 * reading.seconds)
    assert (reading.max_temperature_c, reading.energy_sensor, reading.machine) == (
        61.25,
        "VDD_IN",
        "Orin Nano",
    )


def test_a_pause_costs_no_time_or_energy(tmp_path):
    meter = Meter(tree(tmp_path, rails((1, "VDD_IN", 5000, 2000))))
    later = time.monotonic() + 1000
    with meter.waiting():
        meter.sample(later)
    assert meter.reading(later + 2).joules == pytest.approx(20)


@pytest.mark.parametrize(
    "files", [{}, {RAPL + "energy_uj": 5}, rails((1, "VDD_IN", "", 2000)), {f"{ZONE}0/temp": -256000}]
)
def test_an_absent_or_dead_sensor_is_not_measured_and_never_zero(tmp_path, files):
    reading = Meter(tree(tmp_path, files)).reading(now=time.monotonic() + 5)
    assert (reading.joules, reading.energy_sensor, reading.max_temperature_c) == (None, None, None)


def test_the_power_mode_is_asked_of_nvpmodel(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert sensors.power_mode(tmp_path) is None
    tree(tmp_path, {"nvpmodel": "#!/bin/sh\necho 'NV Power Mode: MODE_30W'\necho 2"})
    (tmp_path / "nvpmodel").chmod(0o755)
    assert sensors.power_mode(tmp_path) == "MODE_30W"


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/job/step",
            "sys/fs/cgroup/job/step/memory.max": "max",
            "sys/fs/cgroup/job/step/cpu.max": "max 100000",
            "sys/fs/cgroup/job/memory.max": 5000,
            "sys/fs/cgroup/job/memory.stat": "anon 1000\nfile 3000",
            "sys/fs/cgroup/job/cpu.max": "50000 100000",
        },
        {
            "proc/self/cgroup": "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": 5000,
            "sys/fs/cgroup/memory/memory.stat": "total_rss 1000",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": 100000,
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": 100000,
        },
    ],
    ids=["v2", "v1"],
)
def test_memory_and_threads_follow_the_tightest_cgroup(tmp_path, files):
    assert cgroup_room_bytes(tmp_path) is None
    tree(tmp_path, files)
    assert (available_bytes(tmp_path), usable_cores(tmp_path)) == (4000, 1)


def test_a_gpu_is_noticed_by_its_driver(tmp_path):
    assert gpu_present(tree(tmp_path, {"dev/nvidiactl": ""})) in ("an NVIDIA GPU", "a Jetson GPU")


def test_a_gpu_that_cannot_be_used_is_said_with_the_command_that_mends_it(toy_bundle, bench, monkeypatch):
    monkeypatch.setattr("llama_cpp.llama_supports_gpu_offload", lambda: False)
    monkeypatch.setattr("edge_heron.runtime.llama.devices.gpu_present", lambda: "an NVIDIA GPU")
    run = ("run", "--model", toy_bundle, "--bench", bench, "--limit", 1, "--max-new-tokens", 1)
    assert "-DGGML_CUDA=ON" in refusal(*run, "--device", "gpu")
    assert "has an NVIDIA GPU, but" in invoke(*run).stderr
    assert "has an NVIDIA GPU, but" in invoke("doctor").stdout
    assert "GPU" not in invoke(*run, "--device", "cpu").stderr


def test_doctor_says_which_of_the_users_models_fit(monkeypatch, toy_bundle, home):
    def fits(memory):
        found = json.loads(invoke("doctor", "--json", "--device", "cpu", "--max-memory", memory).stdout)
        assert "CPU" in found["encoder_providers"]
        return {entry["name"]: entry["fits"] for entry in found["models"]}

    monkeypatch.setattr("edge_heron.runtime.planning.resident_bytes", lambda: 100_000_000)
    assert "no model here yet" in invoke("doctor").stdout
    shutil.copytree(toy_bundle, home / "models/mine")
    assert (fits("2GB"), fits("100MB")) == ({"mine": True}, {"mine": False})
    assert "Heron-GIT" not in invoke("doctor").stdout


def test_a_run_records_its_speed_and_its_device(toy_bundle, bench):
    invoke("run", "--model", toy_bundle, "--bench", bench, "--max-new-tokens", 4)
    (entry,) = report()
    assert min(entry["speed"].values()) > 0
    assert (entry["device"]["machine"], entry["device"]["answers"]) == (machine_name(), 9)
    assert entry["device"]["peak_memory_bytes"] > 10**7
    assert entry["device"]["joules_per_answer"] != 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("given", "spins"), [({}, "1000"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "passive"}, "0")]
)
def test_llama_cpps_threads_spin_briefly_unless_the_user_says_otherwise(given, spins):
    """OpenMP itself reports the setting that it took."""
    variables = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    variables |= {"OMP_DISPLAY_ENV": "verbose", **given}
    command = [sys.executable, "-c", "import edge_heron.runtime.llama.native"]
    said = subprocess.run(command, env=variables, capture_output=True, text=True, check=True).stderr
    if "GOMP_SPINCOUNT" not in said:
        pytest.skip("this llama.cpp does not use GNU OpenMP")
    assert f"GOMP_SPINCOUNT = '{spins}'" in said
