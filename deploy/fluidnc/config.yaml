# FluidNC 3.7.15 or later on an ESP32-WROOM with external stepper drivers, for a cell file with
# travel_mm = [600, 500], max_speed_mm_s = 200 and acceleration_mm_s2 = 3000.
# Adapt the pins and axes to the machine, upload it as config.yaml, and follow the commissioning
# steps in docs/machine.md. It has not run on a board. Keep each comment on a line of its own.
name: Burnish gantry
board: ESP32

stepping:
  # 255 keeps the motors energised, so that the position holds at rest.
  idle_ms: 255
  pulse_us: 4

# max_travel_mm is gantry.travel_mm plus 2. The limit switches are normally closed, to ground.
axes:
  x:
    steps_per_mm: 250
    max_rate_mm_per_min: 12000
    acceleration_mm_per_sec2: 3000
    max_travel_mm: 602
    soft_limits: true
    homing:
      cycle: 1
      positive_direction: false
      mpos_mm: 0
      feed_mm_per_min: 200
      seek_mm_per_min: 3000
    motor0:
      limit_neg_pin: gpio.32:pu
      hard_limits: true
      pulloff_mm: 1
      standard_stepper:
        step_pin: gpio.16
        direction_pin: gpio.17
  y:
    steps_per_mm: 250
    max_rate_mm_per_min: 12000
    acceleration_mm_per_sec2: 3000
    max_travel_mm: 502
    soft_limits: true
    homing:
      cycle: 1
      positive_direction: false
      mpos_mm: 0
      feed_mm_per_min: 200
      seek_mm_per_min: 3000
    motor0:
      limit_neg_pin: gpio.33:pu
      hard_limits: true
      pulloff_mm: 1
      standard_stepper:
        step_pin: gpio.18
        direction_pin: gpio.19

start:
  must_home: true

control:
  # The safety relay grounds this pin while the door is closed, so a broken wire reads as open.
  safety_door_pin: gpio.27:pu

probe:
  # The scan head grounds this pin while its mirror sweeps, so a broken wire reads as stopped.
  pin: gpio.22:low:pu

coolant:
  # The scan head's enable input.
  flood_pin: gpio.23
  delay_ms: 0

Laser:
  # The laser's gate input. Fit a pull-down resistor, since the pin floats during boot.
  output_pin: gpio.25
  pwm_hz: 5000
  # The first entry must be 0%: it is the duty cycle of dark moves and at rest.
  speed_map: 0=0% 1000=100%
  s0_with_disable: true
  off_on_alarm: true
