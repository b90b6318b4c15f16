openapi: 3.1.0
info:
  title: otdp-sim control API
  version: "1"
  description: Drives a running bench. Each call first takes in what the devices' clients have already sent.
servers: [{url: /api/v1}]
security: [{}, {token: []}]

paths:
  /health:
    get:
      operationId: getHealth
      summary: Whether the bench runs, and no model has failed since it was last reset.
      responses:
        "200":
          description: All is well.
          content:
            application/json:
              schema: {type: object, required: [status], properties: {status: {const: ok}}}
        "503": &error {$ref: "#/components/responses/Error"}
        default: *error
  /status:
    get:
      operationId: getStatus
      summary: The clock, and each device's address, values and faults, at one instant.
      responses:
        "200":
          description: The status.
          content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
        default: *error
  /log:
    get:
      operationId: getLog
      summary: The traffic, and all else that has happened to the devices.
      parameters:
        - &after {name: after, in: query, description: Only entries with a higher serial number., schema: {type: integer, minimum: 0}}
        - {name: last, in: query, description: Only this many of the newest., schema: {type: integer, minimum: 0}}
        - {name: serial, in: query, description: Only the entry with this serial number., schema: {type: integer, minimum: 0}}
        - {name: whole, in: query, description: "With 1, nothing is cut short.", schema: {type: integer, minimum: 0}}
        - &only {name: device, in: query, description: Only this device., schema: {type: string}}
      responses:
        "200":
          description: The entries, oldest first.
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Entry"}}}}
        default: *error
  /events:
    get:
      operationId: getEvents
      summary: What changes, as server-sent events, up to ten times a second and at least once.
      description: >-
        Each event's data is a JSON object. Its `status` is whole in the first event, and after that holds
        only the fields, devices and values that have changed. Its `traffic` holds `rows`, which are entries
        with a `count` of repeats and the time `until` which they came; a row comes again when it has grown.
        `traffic` also holds the latest `serial`, each device's `share` of rows, and the devices that have
        been `reset`, whose share is `full`, and whose log has `dropped` entries.
      parameters:
        - *after
        - *only
        - {name: text, in: query, description: Only rows with all these words and the replies to them., schema: {type: string}}
      responses:
        "200":
          description: A stream that ends with the bench.
          content: {text/event-stream: {schema: {type: string}}}
        default: *error
  /recording:
    get:
      operationId: getRecording
      summary: The traffic that the log holds, as a recording.
      parameters: [*only]
      responses:
        "200":
          description: A header, and then one event a line.
          headers: &remarks
            Remarks: {description: "What the file lacks, if anything, percent-encoded.", schema: {type: string}}
          content: {application/x-ndjson: {schema: {type: string}}}
        default: *error
  /bench.toml:
    get:
      operationId: getBenchFile
      summary: The bench as it is now, with its settings, signals and faults.
      responses:
        "200":
          description: A bench file, whose paths are absolute.
          headers: *remarks
          content: {application/toml: {schema: {type: string}}}
        default: *error
  /advance:
    post:
      operationId: advance
      summary: Move the stepped clock. If the caller hangs up, time stops where it has got to.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [seconds]
              properties: {seconds: {type: number, minimum: 0, maximum: 86400}}
            example: {seconds: 0.5}
      responses:
        "200":
          description: The new time.
          content:
            application/json:
              schema: {type: object, required: [now], properties: {now: {type: number}}}
        default: *error
  /clock:
    put:
      operationId: setClock
      summary: Change the clock, its speed, or both.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties: {clock: {enum: [real, stepped]}, speed: {type: [number, "null"]}}
            example: {clock: stepped, speed: 2}
      responses: &done
        "200": {$ref: "#/components/responses/Done"}
        default: *error
  /reset:
    post:
      operationId: resetAll
      summary: Return every device to its starting values and faults, with an empty log.
      responses: *done
  /devices/{device}/reset:
    parameters: [&device {$ref: "#/components/parameters/device"}]
    post:
      operationId: resetDevice
      summary: Return one device to its starting values and faults, with an empty log.
      responses: *done
  /devices/{device}/addresses:
    parameters: [*device]
    get:
      operationId: getAddresses
      summary: Each form of the device's address, and a line to paste for each client.
      responses:
        "200":
          description: The forms.
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [label, text]
                  properties: {label: {type: string}, text: {type: string}}
        default: *error
  /devices/{device}/send:
    parameters: [*device]
    post:
      operationId: send
      summary: Send the device one message, on a connection of its own.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [text]
              properties:
                text:
                  type: string
                  description: Text with escapes, to which the terminator is added, spaced hexadecimal, or a frame such as 1A2#04D2.
            example: {text: "*IDN?"}
      responses:
        "200":
          description: The reply so far, for which the real clock waits up to a second. On CAN there is none.
          content:
            application/json:
              schema:
                type: object
                properties:
                  text: {type: string, description: "Its first 300 bytes, as one printable line."}
                  meaning: {type: string, description: "What it says, if the device can tell."}
                  hex: {type: string, description: Its first 64 KiB.}
                  size: {type: integer, description: Its length in bytes.}
                  done: {type: boolean, description: Whether the device has finished with the message.}
        default: *error
  /devices/{device}/values/{name}:
    parameters:
      - *device
      - {name: name, in: path, required: true, schema: {type: string}, example: voltage_setpoint}
    get:
      operationId: getValue
      summary: Read a value.
      responses: &value
        "200":
          description: The value as it now is.
          content: {application/json: {schema: {$ref: "#/components/schemas/Value"}}}
        default: *error
    put:
      operationId: setValue
      summary: Give a value a constant, a signal's table, or null for the model's own.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              minProperties: 1
              maxProperties: 1
              properties:
                value: {}
                typed:
                  type: [string, object]
                  additionalProperties: {type: string}
                  description: In place of `value`, a text or a signal's keys as they are typed in a shell.
            example: {value: {signal: ramp, start: 0, stop: 5, duration_s: 2}}
      responses: *value
  /devices/{device}/fault-kinds:
    parameters: [*device]
    get:
      operationId: getFaultKinds
      summary: The faults that can be armed on this device and its link.
      responses: &kinds
        "200":
          description: The kinds, by name.
          content:
            application/json:
              schema: {type: object, additionalProperties: {$ref: "#/components/schemas/Kind"}}
        default: *error
  /signal-kinds:
    get:
      operationId: getSignalKinds
      summary: The signals that can drive a value.
      responses: *kinds
  /devices/{device}/faults:
    parameters: [*device]
    post:
      operationId: armFault
      summary: Arm a fault. Its keys stand beside its kind.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [kind]
              properties:
                kind: {type: string}
                when: {type: string, description: "A formula that must hold, such as `oven.temperature > 80`."}
                typed:
                  type: object
                  additionalProperties: {type: string}
                  description: In place of the keys, each as it is typed in a shell.
              additionalProperties: true
            example: {kind: delay, ms: 300, times: 1}
      responses:
        "200":
          description: The new fault.
          content: {application/json: {schema: {$ref: "#/components/schemas/Fault"}}}
        default: *error
    get:
      operationId: getFaults
      summary: The faults that have not been cleared, spent or not.
      responses:
        "200":
          description: The faults.
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Fault"}}}}
        default: *error
    delete:
      operationId: clearFaults
      summary: Clear all faults.
      responses: *done
  /devices/{device}/faults/{name}:
    parameters:
      - *device
      - {name: name, in: path, required: true, description: The fault's id., schema: {type: integer}, example: 1}
    delete:
      operationId: clearFault
      summary: Clear one fault.
      responses: *done
  /openapi.json:
    get:
      operationId: getDescription
      summary: This description.
      responses:
        "200":
          description: An OpenAPI document.
          content: {application/json: {schema: {type: object, additionalProperties: true}}}
        default: *error
  /stop:
    post:
      operationId: stop
      summary: Stop the bench. The answer comes once its ports are free and its recording is whole.
      responses:
        "200":
          description: The first failure of a model, or null.
          content:
            application/json:
              schema: {type: object, required: [failure], properties: {failure: {type: [string, "null"]}}}
        default: *error

components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: Needed if the bench was started with OTDP_SIM_TOKEN set.
  parameters:
    device: {name: device, in: path, required: true, schema: {type: string}, example: psu}
  responses:
    Done:
      description: Done.
      content: {application/json: {schema: {type: object, maxProperties: 0}}}
    Error:
      description: >-
        400 is a mistake, 401 a missing or wrong token, 403 a foreign Host or Origin, or another user on a
        bench that reaches hardware, 404 an unknown device or route, 413 a body over 1 MiB, and 503 a
        failed model.
      content:
        application/json:
          schema: {type: object, required: [error], properties: {error: {type: string}}}
  schemas:
    Status:
      type: object
      required: [id, clock, speed, overloaded, seed, now, utc, devices, verdict]
      properties:
        id: {type: string, description: New at each start.}
        clock: {enum: [real, stepped]}
        speed: {type: number}
        overloaded: {type: boolean, description: Whether the bench has failed to keep up with that speed.}
        seed: {type: integer}
        now: {type: number, description: Simulated seconds since the start.}
        utc: {type: string, format: date-time}
        devices: {type: object, additionalProperties: {$ref: "#/components/schemas/Device"}}
        verdict: {type: array, items: {$ref: "#/components/schemas/Finding"}, description: The verdict so far.}
    Finding:
      type: object
      required: [kind, text, fails]
      properties:
        kind: {enum: [failure, unread-errors, unused-faults]}
        text: {type: string}
        fails: {type: boolean, description: Whether it would fail the run if that ended now.}
    Device:
      type: object
      required: [model, url, values, faults, failure]
      properties:
        model: {type: string}
        url: {type: string}
        host: {type: string}
        port: {type: integer}
        path: {type: string}
        baud: {type: integer}
        paced: {type: boolean, description: False on a replay that checks serial settings but takes no time.}
        visa: {type: string}
        known_as: {type: array, items: {type: string}}
        python_can: {type: object, additionalProperties: true, description: The keyword arguments of can.Bus.}
        values: {type: object, additionalProperties: {$ref: "#/components/schemas/Value"}}
        faults: {type: array, items: {$ref: "#/components/schemas/Fault"}}
        failure: {type: [string, "null"], description: What its model first raised since its last reset.}
        main_values: {type: array, items: {type: string}, description: The values that its model says matter most.}
        options_fed_by:
          type: object
          additionalProperties: {type: array, items: {type: string}}
          description: The values, as DEVICE.VALUE, that the formula in each option reads.
    Value:
      type: object
      required: [value]
      properties:
        value: {}
        failure: {type: string, description: "What the model raised in place of the value, which is then null."}
        type: {enum: [boolean, integer, number, string], description: A value with no type can only be read.}
        unit: {type: string}
        minimum: {type: number}
        maximum: {type: number}
        choices: {type: array, items: {}}
        signal: {type: object, additionalProperties: true, description: The table of the signal that drives it.}
        fed_by: {type: array, items: {type: string}, description: "The values that its signal reads, as DEVICE.VALUE."}
        read_only: {const: true, description: "It has a type, but cannot be set now, like an output of an FMU."}
        overridden: {const: true, description: It is a measured value that has been set to this constant.}
    Fault:
      type: object
      required: [id, kind, hits, spent]
      properties: {id: {type: integer}, kind: {type: string}, hits: {type: integer}, spent: {type: boolean}}
      additionalProperties: true
    Kind:
      type: object
      required: [summary, keys]
      properties:
        summary: {type: string}
        keys:
          type: object
          additionalProperties:
            type: object
            properties: {type: {type: string}, choices: {type: array, items: {}}, default: {}}
    Entry:
      type: object
      required: [serial, time, device, connection, kind, text]
      properties:
        serial: {type: integer}
        time: {type: number}
        device: {type: string}
        connection: {type: integer, description: "It counts from 1 on each device, and is 0 where there is none."}
        kind: {enum: [in, out, open, close, note, fault, control, error]}
        text: {type: string, description: "One printable line, cut short after 300 bytes. Binary data is in spaced hexadecimal."}
        meaning: {type: string, description: "What the message says, if the device can tell."}
        cut: {type: boolean, description: It is present if the text or the meaning was cut short.}
        hex: {type: string, description: The exact bytes.}
