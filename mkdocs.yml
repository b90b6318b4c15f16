site_name: otdp-sim
strict: true
theme: readthedocs
hooks: [scripts/mkdocs_hooks.py]
validation: { omitted_files: warn, unrecognized_links: warn, anchors: warn }
nav:
  - index.md
  - Start: [tutorial.md, how-to-recover.md, how-to-time.md, how-to-languages.md, troubleshooting.md]
  - Run a program: [benches.md, addresses.md, auto.md, links.md, control.md, systems.md]
  - Get a device:
      - sources.md
      - instruments.md
      - from-a-driver.md
      - pyvisa-sim.md
      - lewis.md
      - modbus.md
      - dbc.md
      - uds.md
      - canopen.md
      - plants.md
      - fmu.md
      - models.md
      - scpi.md
  - Test and find bugs: [testing.md, verdict.md, faults.md, sweep.md, recordings.md, captures.md, can-logs.md]
  - OTDP: [devices.md, drivers.md, conformance.md, otdp.md]
  - Liquid handling: [pipetting.md, worklists.md, robot.md]
  - About: [limits.md, performance.md, architecture.md, CHANGELOG.md]
