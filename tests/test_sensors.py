"""The agent reads trees laid out like those of real boards."""

import pytest
from conftest import edgenas, write_tree

from edgenas.errors import UserError
from edgenas.graph.write import network_to_onnx
from edgenas.hardware import agent, bench, sensors
from edgenas.hardware.profiler import sample_networks
from edgenas.runs.target import DeviceChoice, open_target

OLD_RAILS = "/sys/bus/i2c/drivers/ina3221x/6-0040/iio:device0/"
COOLER = "/sys/class/thermal/cooling_device1/"
NANO = {
    "/proc/device-tree/model": "NVIDIA Jetson Nano Developer Kit\0",
    "/etc/nv_tegra_release": "# R32 (release), REVISION: 7.1, GCID: 1, BOARD: t210ref\n",
    "/sys/class/thermal/thermal_zone0/type": "CPU-therm\n",
    "/sys/class/thermal/thermal_zone0/temp": "41500\n",
    "/sys/class/thermal/thermal_zone1/type": "PMIC-Die\n",
    "/sys/class/thermal/thermal_zone1/temp": "100000\n",
    "/sys/class/thermal/cooling_device0/type": "pwm-fan\n",
    "/sys/class/thermal/cooling_device0/cur_state": "2\n",
    COOLER + "type": "cpu-balanced\n",
    COOLER + "cur_state": "0\n",
    "/sys/devices/system/cpu/cpufreq/policy0/scaling_min_freq": "1479000\n",
    "/sys/devices/system/cpu/cpufreq/policy0/scaling_max_freq": "1479000\n",
    "/sys/class/devfreq/57000000.gpu/min_freq": "76800000\n",
    "/sys/class/devfreq/57000000.gpu/max_freq": "921600000\n",
    OLD_RAILS + "rail_name_0": "POM_5V_IN\n",
    OLD_RAILS + "in_power0_input": "4000\n",
    OLD_RAILS + "rail_name_1": "POM_5V_GPU\n",
    OLD_RAILS + "in_power1_input": "900\n",
}


def rail(address, channel, label, millivolts, milliamps):
    folder = f"/sys/bus/i2c/drivers/ina3221/{address}/hwmon/hwmon1/"
    return {
        f"{folder}in{channel}_label": label,
        f"{folder}in{channel}_input": millivolts,
        f"{folder}curr{channel}_input": milliamps,
    }


@pytest.fixture
def board(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGENAS_BOARD_ROOT", str(tmp_path / "board"))
    return lambda files: write_tree(tmp_path / "board", files)


def test_doctor_reads_a_nano(board):
    board(NANO)
    checkup = edgenas("doctor", "--device", "jetson", "--provider", "cpu", "--json").json
    assert (checkup["device"], checkup["machine"]["l4t"]) == ("jetson-nano", "32.7.1")
    assert checkup["conditions"] == {"temperature_c": 41.5, "throttled": False, "clocks_pinned": False}
    assert checkup["clocks_mhz"] == {"cpu0": [1479, 1479], "57000000.gpu": [76.8, 921.6]}
    assert checkup["power_mw"] == 4000
    assert "jetson_clocks" in checkup["advice"][-1]


@pytest.mark.parametrize(
    ("model", "device"),
    [
        ("NVIDIA Jetson Orin Nano Engineering Reference Developer Kit Super", "jetson-orin-nano"),
        ("Jetson AGX Orin", "jetson-agx-orin"),
        ("NVIDIA Jetson Xavier NX Developer Kit", "jetson-xavier-nx"),
        ("lanai-3636", "jetson-tx2"),
        ("NVIDIA Orin NX Developer Kit", "jetson"),
    ],
)
def test_jetson_is_recognised_and_never_given_the_nanos_estimate(board, model, device):
    board({"/proc/device-tree/model": model})
    with open_target(DeviceChoice("jetson")) as target:
        assert (target.device.name, target.lookup()) == (device, None)


def test_agx_orin_adds_its_three_rails(board):
    board(
        rail("1-0040", 1, "VDD_GPU_SOC", 20000, 100)
        | rail("1-0040", 2, "VDD_CPU_CV", 20000, 50)
        | rail("1-0040", 3, "VIN_SYS_5V0", 5000, 800)
        | rail("1-0041", 2, "VDDQ_VDD2_1V8AO", 5000, 100)
    )
    assert sensors.power_mw(agent.read_files(sensors.POWER_FILES)) == 2000 + 1000 + 4000


def test_part_of_the_draw_is_not_taken_for_all_of_it(board):
    board(rail("1-0040", 1, "VDD_GPU_SOC", 20000, 100))
    assert sensors.power_mw(agent.read_files(sensors.POWER_FILES)) is None


def test_vendor_tools_are_understood():
    assert (
        sensors.power_mode({"nvpmodel": "NV Fan Mode:quiet\nNV Power Mode: MODE_15W_6CORE\n2\n"})
        == "MODE_15W_6CORE"
    )
    assert sensors.conditions({"vcgencmd": "throttled=0x50000\n"}).throttled is False
    assert sensors.conditions({"vcgencmd": "throttled=0x50005\n"}).throttled is True
    assert sensors.conditions({}).throttled is None


@pytest.fixture
def nano(board, monkeypatch):
    monkeypatch.setattr(bench, "_ENERGY_SECONDS", 0.4)
    board(NANO)
    with open_target(DeviceChoice("jetson", provider="cpu")) as target:
        yield target.bench, target.bench.load(network_to_onnx(next(sample_networks())))


def test_energy_is_power_times_time(nano, monkeypatch):
    device, name = nano
    replies, ask = [], device.link.ask
    monkeypatch.setattr(
        device.link, "ask", lambda *words, **more: replies.append(ask(*words, **more)) or replies[-1]
    )
    assert device.energy_mj(name) == pytest.approx(4 * replies[-1]["mean_ms"])


def test_what_was_throttled_is_timed_again(nano, board, monkeypatch):
    device, name = nano
    timings, ask = [], device.link.ask

    def heats_up_once(action, **arguments):
        reply = ask(action, **arguments)
        if action == "time":
            timings.append(reply)
            if len(timings) == 1:
                board({COOLER + "cur_state": 3})
                reply["samples_ms"] = [[1e6]]
        return reply

    monkeypatch.setattr(device.link, "ask", heats_up_once)
    monkeypatch.setattr(bench, "sleep", lambda _: board({COOLER + "cur_state": 0}))
    (latency_ms,), conditions = device.latencies_ms([name], 0)
    assert (len(timings), conditions.throttled) == (2, False)
    assert latency_ms < 1e6


def test_endless_throttling_gives_no_timing(nano, board, monkeypatch):
    board({COOLER + "cur_state": 3})
    monkeypatch.setattr(bench, "sleep", lambda _: None)
    with pytest.raises(UserError, match="keeps throttling"):
        nano[0].latencies_ms([nano[1]], 0)
