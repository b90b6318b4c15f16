site_name: otdp-sim
strict: true
theme: readthedocs
hooks: [scripts/mkdocs_hooks.py]
validation: { omitted_files: warn, unrecognized_links: warn, anchors: warn }
nav:
  - index.md
  - tutorial.md
  - How to:
      - sources.md
      - addresses.md
      - how-to-recover.md
      - how-to-time.md
      - how-to-languages.md
      - captures.md
      - troubleshooting.md
  - Benches: [benches.md, auto.md, links.md, faults.md, sweep.md, testing.md, verdict.md, control.md, recordings.md, can-logs.md, systems.md]
  - Devices: [instruments.md, from-a-driver.md, plants.md, devices.md, pyvisa-sim.md, modbus.md, dbc.md, uds.md, canopen.md, lewis.md, fmu.md, models.md, scpi.md]
  - OTDP: [drivers.md, conformance.md, otdp.md]
  - Liquid handling: [pipetting.md, worklists.md, robot.md]
  - About: [limits.md, performance.md, architecture.md, CHANGELOG.md]
