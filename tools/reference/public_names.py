"""The names in the Python reference, by the module that they are imported from."""

PUBLIC_NAMES = {
    "burnish": "use_single_threaded_libraries",
    "burnish.errors": "BurnishError",
    "burnish.files.tables": (
        "read_table write_table Table.texts Table.numbers Table.paths Table.find Table.unit"
    ),
    "burnish.files.numbers": "read_numbers",
    "burnish.files.rows": "read_rows",
    "burnish.files.labels": "read_labels Labels",
    "burnish.topography": "measure_topography read_topography Topography TopographyResult "
    "remove_form apply_gaussian_filter",
    "burnish.files.images": (
        "read_image decode_image convert_image grey eight_bit full_scale use_bit_depth"
        " check_bit_depth"
    ),
    "burnish.calibration.measurement": "calibrate_station check_station",
    "burnish.calibration.store": "read_calibration write_calibration",
    "burnish.texture": "TextureTransformer",
    "burnish.texture.extractor": "prepare Extractor Extractor.warm Extractor.of_model",
    "burnish.roughness": (
        "RoughnessRegressor RoughnessRegressor.fit RoughnessRegressor.predict_interval"
        " score_estimates"
    ),
    "burnish.roughness.examples": "Sources.from_table measure",
    "burnish.roughness.methods": "Method",
    "burnish.roughness.training": "train",
    "burnish.roughness.reader": "RoughnessReader RoughnessReader.read",
    "burnish.roughness.setup": "Setup",
    "burnish.finish": "FinishClassifier FinishClassifier.predict_set",
    "burnish.finish.training": "Trainer Trainer.save Trainer.evaluate",
    "burnish.finish.model": "FinishModel FinishModel.predict FinishModel.classify",
    "burnish.rust.grading": "grade_rust",
    "burnish.cleaning.trials": "read_trials",
    "burnish.cleaning.choosing": "learn",
    "burnish.cleaning.looks": "view_tile",
    "burnish.spot.locating": "locate teach warm_up",
    "burnish.spot.result": "Spot Refusal",
    "burnish.profile.cleaning": "clean_profile",
    "burnish.profile.settings": "TubeSettings",
    "burnish.profile.reading": "read_profiles",
    "burnish.profile.triangulation": "Calibration.read Calibration.points",
    "burnish.quality": (
        "compute_gauge_rr GaugeRR compute_type1_study Type1Study compute_linearity Linearity"
        " compute_capability Capability compute_control_limits ControlLimits compute_control_chart"
        " ControlChart compute_conformance_probability compute_decision_risks"
    ),
    "burnish.spray": "ProcessRegressor ProcessRegressor.predict_interval",
    "burnish.spray.trials": "read_trials",
    "burnish.spray.training": "train",
    "burnish.spray.model": "SprayModel SprayModel.predict",
    "burnish.spray.table_prediction": "predict_table",
    "burnish.spray.recommend": "recommend",
    "burnish.spray.elm": "Elm KhpoElm",
    "burnish.config.cell": "read_cell",
    "burnish.runtime.client": "connected Client.record",
    "burnish.runtime.profiles": "sending_profiles",
    "burnish.storage.journal": "Journal",
    "burnish.records.gauging": "gauge_reading",
    "burnish.records.decisions": "create_rework create_override create_withdrawal",
    "burnish.records.replay": "replay",
    "burnish.records.retraining": "retrain",
    "burnish.records.comparison": "compare",
    "burnish.records.switching": "use_model roll_back",
    "burnish.records.backup": "back_up restore",
    "burnish.report.page": "render_report",
    "burnish.devices.grbl": "Grbl",
    "burnish.devices.gantry": "Gantry.connect Gantry.home Gantry.follow",
    "burnish.devices.paths": "check_lines stroke",
    "burnish_services.demo": "prepared_cell",
    "burnish_services.in_process": "running",
    "burnish_services.job_runner.operating": "run_part",
}
