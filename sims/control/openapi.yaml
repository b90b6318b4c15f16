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
        - &only {name: device, in: query, description: Only this device., schema: {type: string}}
      responses:
        "200":
          description: The entries, oldest first.
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Entry"}}}}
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
            schema: {type: object, required: [value], properties: {value: {}}}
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
  /devices/{device}/faults:
    parameters: [*device]
    post:
      operationId: armFault
      summary: Arm a fault. Its keys stand beside its kind.
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [kind], properties: {kind: {type: string}}, additionalProperties: true}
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
        400 is a mistake, 401 a missing or wrong token, 403 a foreign Host or Origin, 404 an unknown device
        or route, 413 a body over 1 MiB, and 503 a failed model.
      content:
        application/json:
          schema: {type: object, required: [error], properties: {error: {type: string}}}
  schemas:
    Status:
      type: object
      required: [id, clock, speed, overloaded, seed, now, utc, devices]
      properties:
        id: {type: string, description: New at each start.}
        clock: {enum: [real, stepped]}
        speed: {type: number}
        overloaded: {type: boolean, description: Whether the bench has failed to keep up with that speed.}
        seed: {type: integer}
        now: {type: number, description: Simulated seconds since the start.}
        utc: {type: string, format: date-time}
        devices: {type: object, additionalProperties: {$ref: "#/components/schemas/Device"}}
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
        visa: {type: string}
        known_as: {type: array, items: {type: string}}
        python_can: {type: object, additionalProperties: true, description: The keyword arguments of can.Bus.}
        values: {type: object, additionalProperties: {$ref: "#/components/schemas/Value"}}
        faults: {type: array, items: {$ref: "#/components/schemas/Fault"}}
        failure: {type: [string, "null"], description: What its model first raised since its last reset.}
    Value:
      type: object
      required: [value]
      properties:
        value: {}
        type: {enum: [boolean, integer, number, string], description: A value with no type can only be read.}
        unit: {type: string}
        minimum: {type: number}
        maximum: {type: number}
        choices: {type: array, items: {}}
        signal: {type: object, additionalProperties: true, description: The table of the signal that drives it.}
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
        text: {type: string, description: "One printable line, cut short after 300 bytes."}
        hex: {type: string, description: The exact bytes.}
