# One cell, in the directory ./cell that `burnish init cell --compose` creates. `make up` starts it.
# Profiles: the cell type, `simulated` for the simulator, `plc` for Modbus, and `dashboards`.
name: burnish

x-container: &container
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: { max-size: 10m, max-file: "3" }

x-service: &service
  <<: *container
  image: burnish:0.3.0
  pull_policy: never
  user: "${BURNISH_USER:-10001:10001}"
  init: true
  read_only: true
  cap_drop: [ALL]
  stop_grace_period: 15s
  depends_on: [mosquitto, recorder] # They stop last, so an interrupted job's result is recorded.
  environment:
    BURNISH_SETTINGS: |
      secrets = "/run/secrets"
      broker.host = "mosquitto"
      broker.port = 1883
      influxdb.url = "${INFLUXDB_URL:-http://influxdb:8086}"
      arrays.sockets = "/cell/.sockets"
      console.host = "0.0.0.0"
  volumes: ["./cell:/cell"]
  # The second mount hides the secrets directory, so each service can read only its own secrets.
  tmpfs: [/tmp, /cell/secrets]
  healthcheck:
    test: ["CMD-SHELL", "find /tmp/alive -newermt '10 seconds ago' | grep -q ."]
    interval: 10s
    start_period: 120s

services:
  recorder:
    <<: *service
    # Only one service builds the image, since concurrent builds of one tag can fail.
    build: { context: ., dockerfile: deploy/Dockerfile, args: { BASLER: "${BASLER:-no}" } }
    command: [run, recorder, /cell/cell.toml, --health-file, /tmp/alive]
    depends_on: [mosquitto]
    secrets: [recorder, influxdb, arrays]
    mem_limit: 256m

  console:
    <<: *service
    command: [run, console, /cell/cell.toml, --health-file, /tmp/alive]
    secrets: [console, arrays]
    volumes: ["./cell:/cell", "./cell/secrets/users:/run/secrets/users:ro"]
    mem_limit: 512m
    ports: ["${CONSOLE_ADDRESS:-127.0.0.1}:8080:8080"]

  camera-capture:
    <<: *service
    profiles: [inspection, cleaning, alignment, tube]
    command: [run, camera-capture, /cell/cell.toml, --health-file, /tmp/alive]
    secrets: [camera-capture, arrays]
    mem_limit: 640m
    shm_size: 384m # Frames in shared memory. Those that do not fit go through a socket.
    devices: ["${CAMERA_DEVICE:-/dev/null}:/dev/camera"]
    group_add: ["${CAMERA_GROUP:-video}"]

  job-runner:
    <<: *service
    profiles: [inspection, cleaning, alignment, tube]
    command: [run, job-runner, /cell/cell.toml, --health-file, /tmp/alive]
    secrets: [job-runner, arrays]
    mem_limit: 512m

  feature-extractor:
    <<: *service
    profiles: [inspection, cleaning]
    command: [run, feature-extractor, /cell/cell.toml, --health-file, /tmp/alive]
    secrets: [feature-extractor, arrays]
    mem_limit: 768m

  roughness-inference:
    <<: *service
    profiles: [inspection, cleaning]
    command: [run, roughness-inference, /cell/cell.toml, --health-file, /tmp/alive]
    secrets: [roughness-inference]
    mem_limit: 256m

  gantry-motion:
    <<: *service
    profiles: [cleaning, alignment, tube]
    command: [run, gantry-motion, /cell/cell.toml, --health-file, /tmp/alive]
    secrets: [gantry-motion]
    mem_limit: 128m
    devices: ["${GANTRY_DEVICE:-/dev/null}:/dev/gantry"]
    group_add: ["${GANTRY_GROUP:-dialout}"]

  laser-control:
    <<: *service
    profiles: [cleaning, alignment]
    command: [run, laser-control, /cell/cell.toml, --health-file, /tmp/alive]
    secrets: [laser-control]
    mem_limit: 128m
    devices: ["${LASER_DEVICE:-/dev/null}:/dev/laser"]
    group_add: ["${LASER_GROUP:-dialout}"]

  spot-aligner:
    <<: *service
    profiles: [alignment]
    command: [run, spot-aligner, /cell/cell.toml, --health-file, /tmp/alive]
    secrets: [spot-aligner, arrays]
    mem_limit: 512m

  profile-cleaner:
    <<: *service
    profiles: [tube]
    command: [run, profile-cleaner, /cell/cell.toml, --health-file, /tmp/alive]
    secrets: [profile-cleaner, arrays]
    mem_limit: 512m

  spray-predictor:
    <<: *service
    profiles: [spray]
    command: [run, spray-predictor, /cell/cell.toml, --health-file, /tmp/alive]
    secrets: [spray-predictor]
    mem_limit: 256m

  plc-gateway:
    <<: *service
    profiles: [plc]
    command: [run, plc-gateway, /cell/cell.toml, --health-file, /tmp/alive]
    secrets: [plc-gateway]
    mem_limit: 192m
    environment:
      BURNISH_SETTINGS: |
        secrets = "/run/secrets"
        broker.host = "mosquitto"
        broker.port = 1883
        modbus.host = "0.0.0.0"
        modbus.port = 5020
    ports: ["${MODBUS_ADDRESS:-127.0.0.1}:${MODBUS_PORT:-502}:5020"]

  simulator:
    <<: *service
    profiles: [simulated]
    command: [run, simulator, /cell/cell.toml, --health-file, /tmp/alive]
    secrets: [simulator]
    mem_limit: 512m

  # `docker compose run --rm cli COMMAND` has every secret, and shares no service's memory limit.
  cli:
    <<: *service
    profiles: [cli]
    restart: "no"
    depends_on: []
    volumes: ["./cell:/cell", "./cell/secrets:/run/secrets"]
    mem_limit: 4g
    healthcheck: { disable: true }

  mosquitto:
    <<: *container
    image: eclipse-mosquitto:2.0.23
    ports: ["127.0.0.1:1883:1883"]
    volumes:
      - ./deploy/mosquitto/mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - ./cell/broker:/mosquitto/logins:ro
    mem_limit: 128m
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "1883"]
      interval: 30s

  influxdb:
    <<: *container
    image: influxdb:2.10.3
    profiles: [dashboards]
    environment:
      DOCKER_INFLUXDB_INIT_MODE: setup
      DOCKER_INFLUXDB_INIT_ORG: burnish
      DOCKER_INFLUXDB_INIT_BUCKET: burnish
      DOCKER_INFLUXDB_INIT_USERNAME: admin
      DOCKER_INFLUXDB_INIT_PASSWORD_FILE: /run/secrets/influxdb-admin
      DOCKER_INFLUXDB_INIT_ADMIN_TOKEN_FILE: /run/secrets/influxdb
      INFLUXD_REPORTING_DISABLED: "true"
    secrets: [influxdb, influxdb-admin]
    ports: ["127.0.0.1:8086:8086"]
    volumes: ["influxdb-data:/var/lib/influxdb2", "influxdb-config:/etc/influxdb2"]
    mem_limit: 1g
    healthcheck:
      test: [CMD, influx, ping]
      interval: 5s
      start_period: 120s

  grafana:
    <<: *container
    image: grafana/grafana:13.3.1
    profiles: [dashboards]
    depends_on: [influxdb]
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana
      GF_USERS_ALLOW_SIGN_UP: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PREINSTALL_AUTO_UPDATE: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fleet.json
      INFLUXDB_URL: "${INFLUXDB_URL:-http://influxdb:8086}"
    secrets: [grafana, influxdb]
    ports: ["${GRAFANA_ADDRESS:-127.0.0.1}:3000:3000"]
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana-data:/var/lib/grafana
    mem_limit: 1g
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]
      interval: 5s
      start_period: 120s

volumes:
  influxdb-data:
  influxdb-config:
  grafana-data:

secrets:
  recorder: { file: ./cell/secrets/recorder }
  console: { file: ./cell/secrets/console }
  camera-capture: { file: ./cell/secrets/camera-capture }
  job-runner: { file: ./cell/secrets/job-runner }
  feature-extractor: { file: ./cell/secrets/feature-extractor }
  roughness-inference: { file: ./cell/secrets/roughness-inference }
  gantry-motion: { file: ./cell/secrets/gantry-motion }
  laser-control: { file: ./cell/secrets/laser-control }
  spot-aligner: { file: ./cell/secrets/spot-aligner }
  profile-cleaner: { file: ./cell/secrets/profile-cleaner }
  spray-predictor: { file: ./cell/secrets/spray-predictor }
  simulator: { file: ./cell/secrets/simulator }
  arrays: { file: ./cell/secrets/arrays }
  plc-gateway: { file: ./cell/secrets/plc-gateway }
  influxdb: { file: ./cell/secrets/influxdb }
  influxdb-admin: { file: ./cell/secrets/influxdb-admin }
  grafana: { file: ./cell/secrets/grafana }
