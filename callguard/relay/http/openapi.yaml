openapi: 3.1.0
info:
  title: callguard relay
  version: "1"
  description: >-
    Rooms for guarded calls, and what the guard finds in them. Errors are one sentence of plain text. Any request may
    also get 413 for a body over 64 KiB, or 429 for too many requests. Keys and event types may be added.
servers:
  - url: /
security:
  - operator: []
  - host: []

paths:
  /rooms:
    post:
      operationId: createRoom
      summary: Create a room, with one link of each kind
      security: [{operator: []}]
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/RoomFields"}}}
      responses:
        "400": {$ref: "#/components/responses/BadRequest"}
        "201":
          description: The room and its links
          content: {application/json: {schema: {$ref: "#/components/schemas/NewRoom"}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "503": {description: The relay has too many rooms, content: &text {text/plain: {schema: {type: string}}}}
    get:
      operationId: listRooms
      summary: Search the live, planned and past calls
      description: Live calls come first, then the newest. With `status=planned` alone, the soonest comes first.
      security: [{operator: []}]
      parameters:
        - name: status
          in: query
          explode: false
          schema: {type: array, items: {$ref: "#/components/schemas/CallStatus"}}
        - name: q
          in: query
          description: Words that must each occur in the title, a participant's name or the room's id
          schema: {type: string, maxLength: 200}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 500, default: 50}}
        - {name: offset, in: query, schema: {type: integer, minimum: 0, default: 0}}
      responses:
        "400": {$ref: "#/components/responses/BadRequest"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "200":
          description: The rooms
          content:
            application/json:
              schema:
                type: object
                required: [rooms, has_more]
                properties:
                  has_more: {type: boolean}
                  rooms: {type: array, items: {$ref: "#/components/schemas/Room"}}
        "401": {$ref: "#/components/responses/Unauthorized"}

  /rooms/{room}:
    parameters: [{$ref: "#/components/parameters/Room"}]
    get:
      operationId: readRoom
      summary: Read each participant's state
      responses:
        "200":
          description: The room now
          content: {application/json: {schema: {$ref: "#/components/schemas/Room"}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "410": {$ref: "#/components/responses/Closed"}
        "503": {$ref: "#/components/responses/Unavailable"}
    patch:
      operationId: updateRoom
      summary: Change the fields that the body contains
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/RoomFields"}}}
      responses:
        "200":
          description: The room now
          content: {application/json: {schema: {$ref: "#/components/schemas/Room"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "410": {$ref: "#/components/responses/Closed"}
    delete:
      operationId: closeRoom
      summary: End the call and void the room's links
      security: [{operator: []}]
      responses:
        "204": {description: "It is closed, or was already"}
        "503": {description: "The call has ended, but the closure is not on the disk yet: retry", content: *text}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}

  /rooms/{room}/links:
    parameters: [{$ref: "#/components/parameters/Room"}]
    post:
      operationId: mintLink
      summary: Make another link
      description: It expires no later than the room and the token that requested it. Only an operator can create a host's.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [role]
              additionalProperties: false
              properties:
                role: {$ref: "#/components/schemas/Role"}
                hours: {type: number, exclusiveMinimum: 0, description: "How long it works, at most"}
      responses:
        "201":
          description: The link
          content: {application/json: {schema: {$ref: "#/components/schemas/Link"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "410": {$ref: "#/components/responses/Closed"}

  /rooms/{room}/participants/{participant}/admit:
    parameters: [{$ref: "#/components/parameters/Room"}, {$ref: "#/components/parameters/Participant"}]
    post:
      operationId: admitParticipant
      summary: Let in a guest who is waiting
      responses:
        "204": {description: They are in the call}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {description: The call is full, content: *text}
        "410": {$ref: "#/components/responses/Closed"}

  /rooms/{room}/participants/{participant}:
    parameters: [{$ref: "#/components/parameters/Room"}, {$ref: "#/components/parameters/Participant"}]
    delete:
      operationId: removeParticipant
      summary: Remove somebody, or turn them away
      responses:
        "204": {description: They are gone}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {description: A host cannot be removed, content: *text}
        "410": {$ref: "#/components/responses/Closed"}

  /rooms/{room}/challenge:
    parameters: [{$ref: "#/components/parameters/Room"}]
    post:
      operationId: startChallenge
      summary: Ask a participant to verify now
      description: >-
        A guest is asked on their page, and has 60 s to agree. A WHIP sender's starts at once, and you pass on the
        prompts of `challenge.progress`. The result comes as `challenge.finished`, and stays in the room's state.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [participant]
              additionalProperties: false
              properties:
                participant: {type: string}
      responses:
        "202":
          description: It has begun
          content: {application/json: {schema: {$ref: "#/components/schemas/Challenge"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {description: "Another is running, or this person's video is not being checked", content: *text}
        "410": {$ref: "#/components/responses/Closed"}
    delete:
      operationId: stopChallenge
      summary: Stop the challenge that is running, or else forget the last result
      responses:
        "204": {description: Done}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "410": {$ref: "#/components/responses/Closed"}

  /rooms/{room}/summary:
    parameters: [{$ref: "#/components/parameters/Room"}]
    get:
      operationId: summariseRoom
      summary: Sum up the room so far, even after it is closed
      responses:
        "200":
          description: The summary
          content: {application/json: {schema: {$ref: "#/components/schemas/Summary"}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}

  /rooms/{room}/report:
    parameters: [{$ref: "#/components/parameters/Room"}]
    get:
      operationId: getReport
      summary: Download the call's evidence report, even after it is closed
      responses:
        "200": {description: One self-contained page, content: {text/html: {schema: {type: string}}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /rooms/{room}/incidents/{incident}/review:
    parameters:
      - {$ref: "#/components/parameters/Room"}
      - {name: incident, in: path, required: true, schema: {type: string}, description: The id of a `warning.raised`}
    put:
      operationId: reviewWarning
      summary: Mark a warning as confirmed or as a false positive. The latest review applies
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [verdict]
              additionalProperties: false
              properties:
                verdict: {type: string, enum: [confirmed, false_positive]}
                note: {type: string, maxLength: 2000}
      responses:
        "200":
          description: The review
          content: {application/json: {schema: {$ref: "#/components/schemas/Review"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /rooms/{room}/record:
    parameters: [{$ref: "#/components/parameters/Room"}]
    delete:
      operationId: deleteRecord
      summary: End the call, and delete all that is stored of it except its audit entries
      security: [{operator: []}]
      responses:
        "204": {description: It is deleted}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /operator:
    get:
      operationId: getOperator
      summary: Read the key's name and pairing link, and the relay's models
      security: [{operator: []}]
      responses:
        "200":
          description: The operator
          content:
            application/json:
              schema:
                type: object
                required: [name, models, model_hint, pairing_link]
                properties:
                  name: {type: string}
                  models: {$ref: "#/components/schemas/Words"}
                  model_hint: {type: [string, "null"], description: How to add the large model if it is missing}
                  pairing_link: {type: string, description: "Opens the window page, and pairs the extension"}
        "401": {$ref: "#/components/responses/Unauthorized"}

  /rooms/{room}/events:
    parameters: [{$ref: "#/components/parameters/Room"}]
    get:
      operationId: followRoom
      summary: Follow a room's events, until it is closed or the token expires
      parameters: [{$ref: "#/components/parameters/Checks"}, {$ref: "#/components/parameters/LastEventId"}]
      responses:
        "200": {$ref: "#/components/responses/Events"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "410": {$ref: "#/components/responses/Closed"}
        "429": {description: The room has 32 subscribers already, content: *text}

  /events:
    get:
      operationId: followAll
      summary: Follow the events of every room, and of the window page and the extension
      security: [{operator: []}]
      parameters: [{$ref: "#/components/parameters/Checks"}, {$ref: "#/components/parameters/LastEventId"}]
      responses:
        "200": {$ref: "#/components/responses/Events"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "429": {description: There are 32 subscribers already, content: *text}

  /metrics:
    get:
      operationId: readMetrics
      summary: Read the Prometheus metrics
      security: [{operator: []}, {metrics: []}]
      responses:
        "200":
          description: The metrics
          content: {text/plain: {schema: {type: string}}, application/openmetrics-text: {schema: {type: string}}}
        "401": {$ref: "#/components/responses/Unauthorized"}

  /healthz:
    get:
      operationId: checkHealth
      summary: Ask whether the relay is ready
      security: []
      responses:
        "200": {description: It is, content: *text}

webhooks:
  incident:
    post:
      operationId: receiveIncident
      summary: Each incident, at least once, signed to the Standard Webhooks convention
      security: []
      parameters:
        - {name: webhook-id, in: header, required: true, schema: {type: string}, description: "The incident's id"}
        - {name: webhook-timestamp, in: header, required: true, schema: {type: integer}}
        - {name: webhook-signature, in: header, required: true, schema: {type: string}}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Incident"}}}
      responses:
        2XX: {description: It has arrived}
        "410": {description: It is not tried again}
        default: {description: It is tried again}

components:
  securitySchemes:
    operator: {type: http, scheme: bearer, description: "The relay's operator_key, or a named key"}
    host: {type: http, scheme: bearer, description: "What follows the # of this room's host's link"}
    metrics: {type: http, scheme: bearer, description: "The relay's metrics_key"}

  parameters:
    Room: {name: room, in: path, required: true, schema: {type: string}}
    Participant: {name: participant, in: path, required: true, schema: {type: string}}
    Checks:
      name: checks
      in: query
      description: Also send `frame.checked`, about five times a second for each stream
      schema: {type: boolean, default: false}
    LastEventId:
      name: Last-Event-ID
      in: header
      description: First send the logged incidents that came after this one. 0 sends them all
      schema: {type: string, pattern: "^[0-9a-f]{1,20}$"}

  responses:
    BadRequest: {description: The request is malformed, content: *text}
    Unauthorized: {description: "The key or token is missing, wrong or expired", content: *text}
    Forbidden: {description: The token does not allow this, content: *text}
    NotFound: {description: There is no such room or participant, content: *text}
    Closed: {description: The room was closed, content: *text}
    Unavailable: {description: The incident log cannot be read or written, content: *text}
    Events:
      description: >-
        Server-sent events. `event` is the type, and `data` is JSON of this schema. Incidents also have an `id`. A
        subscriber who falls 4,096 events behind is cut off.
      content:
        text/event-stream:
          schema:
            oneOf:
              - $ref: "#/components/schemas/Incident"
              - $ref: "#/components/schemas/News"

  schemas:
    Role:
      type: string
      enum: [host, guest, sender, viewer]
      description: A sender publishes over WHIP, and a viewer watches over WHEP. Guests and senders are checked
    Timestamp: {type: string, format: date-time}
    Expiry: {type: integer, description: Seconds since 1970}
    Words: {type: array, items: {type: string}}
    Time: {type: [number, "null"], description: Seconds since 1970}
    CallStatus:
      type: string
      enum: [planned, live, ended]
      description: A call is live while somebody is in it or waiting, and planned until its first guest has entered
    VerifyPolicy:
      type: string
      enum: [manual, on_admission, when_inconclusive, always]
      description: When Verify now starts without a host's request. `always` is both conditions
    RoomFields:
      type: object
      additionalProperties: false
      properties:
        title: {type: string, maxLength: 120, description: Guests see it}
        starts_at_s: {$ref: "#/components/schemas/Time", description: A new room's link lifetime counts from this}
        verify_policy: {$ref: "#/components/schemas/VerifyPolicy"}
    Review:
      type: object
      required: [verdict, note, by, timestamp]
      properties:
        verdict: {type: string, enum: [confirmed, false_positive]}
        note: {type: string}
        by: {type: string}
        timestamp: {$ref: "#/components/schemas/Timestamp"}
    Earlier:
      type: array
      description: Warnings in this call, under another name or id, that may be about the same person
      items:
        type: object
        required: [name, warned_at_s, match]
        properties:
          name: {type: string}
          warned_at_s: {type: number}
          match:
            type: string
            enum: [browser, name, invitation]
            description: "`invitation` means only that the warned guest had left when this one arrived"
    Person:
      type: object
      required: [id, name, names, outcome, warnings, false_positives, earlier, seconds]
      properties:
        id: {type: string}
        name: {type: string}
        names: {$ref: "#/components/schemas/Words", description: Every name that they used}
        outcome: {type: string, enum: [suspect, cannot_tell, no_signs, not_checked, no_face, error]}
        warnings: {type: integer}
        false_positives: {type: integer, description: Warnings that were reviewed as false positives}
        earlier: {$ref: "#/components/schemas/Earlier"}
        seconds:
          type: object
          description: Their time in the call, by state
          required: [checking, no_signs, suspect, cannot_tell, not_checked]
          additionalProperties: {type: number}
    Warning:
      type: object
      required: [id, participant, name, source, stream, face, reasons, raised_at_s, cleared, acknowledged, review]
      properties:
        id: {type: string, description: The id of its incident}
        participant: {type: string}
        video: {type: [integer, "null"]}
        name: {type: string}
        source: {type: string, enum: [camera, screen]}
        stream: {type: string}
        face: {type: integer}
        reasons: {$ref: "#/components/schemas/Words"}
        raised_at_s: {type: number}
        cleared: {type: boolean}
        acknowledged: {type: boolean}
        review: &review {oneOf: [{$ref: "#/components/schemas/Review"}, {type: "null"}]}
    Endpoint:
      type: object
      required: [url, token]
      properties:
        url: {type: string}
        token: {type: string}
    NewRoom:
      type: object
      required: [room, expires_s, host, guest, whip, whep]
      properties:
        room: {type: string}
        expires_s: {$ref: "#/components/schemas/Expiry"}
        title: {type: string}
        starts_at_s: {$ref: "#/components/schemas/Time"}
        verify_policy: {$ref: "#/components/schemas/VerifyPolicy"}
        host: {type: string, description: The link that shows the results}
        guest: {type: string, description: The invitation}
        whip: {$ref: "#/components/schemas/Endpoint"}
        whep: {$ref: "#/components/schemas/Endpoint"}
    Link:
      type: object
      required: [role, expires_s, url, token]
      properties:
        role: {$ref: "#/components/schemas/Role"}
        expires_s: {$ref: "#/components/schemas/Expiry"}
        url: {type: string, description: "The page to open, or the WHIP or WHEP endpoint"}
        token: {type: string}
    Room:
      type: object
      required: [room, expires_s, participants, waiting, challenge]
      properties:
        room: {type: string}
        title: {type: string}
        kind: {type: string, enum: [call, meeting, scan, watch]}
        operator: {type: string, description: Who created it}
        status: {$ref: "#/components/schemas/CallStatus"}
        closed: {type: boolean, description: Whether its links are void or expired}
        starts_at_s: {$ref: "#/components/schemas/Time"}
        started_at_s: {$ref: "#/components/schemas/Time"}
        ended_at_s: {$ref: "#/components/schemas/Time"}
        expires_s: {$ref: "#/components/schemas/Expiry"}
        verify_policy: {$ref: "#/components/schemas/VerifyPolicy"}
        people: {type: array, items: {$ref: "#/components/schemas/Person"}, description: Everyone who was checked}
        open_warnings: {type: array, items: {$ref: "#/components/schemas/Warning"}, description: For a live call}
        participants: {type: array, items: {$ref: "#/components/schemas/Participant"}}
        waiting:
          type: array
          items:
            type: object
            required: [id, name]
            properties: {id: {type: string}, name: {type: string}, earlier: {$ref: "#/components/schemas/Earlier"}}
        challenge: {oneOf: [{$ref: "#/components/schemas/Challenge"}, {type: "null"}]}
    Participant:
      type: object
      required: [id, name, role, microphone, camera, stream, guard]
      properties:
        id: {type: string}
        name: {type: string, description: Whatever they typed}
        role: {$ref: "#/components/schemas/Role"}
        microphone: {type: boolean}
        camera: {type: boolean}
        stream: {type: [string, "null"]}
        screen: {type: [string, "null"], description: The stream of their shared screen}
        earlier: {$ref: "#/components/schemas/Earlier"}
        verification:
          type: [object, "null"]
          description: The result of their last Verify now
          properties: {outcome: {type: string}, words: {type: string}, has_signs: {type: boolean}}
        guard:
          type: [object, "null"]
          description: Null for hosts and viewers
          required: [state, warned, problem, faces]
          properties:
            state:
              type: string
              enum: [checking, no_signs, suspect, cannot_tell, not_checked]
              description: >-
                The worst face's. `cannot_tell` also stands for no face or a degraded guard, and `not_checked` for a
                camera that is off or 3 s without a result. None of them vouches for anybody
            warned: {type: boolean, description: "A warning of theirs has not been cleared, even if its video has ended"}
            cause:
              type: string
              enum: [face, no_face, starting, undecided, health, camera_off, no_video, no_results]
              description: What determined the state
            reasons: {$ref: "#/components/schemas/Words"}
            cues: {$ref: "#/components/schemas/Words"}
            score: {type: [number, "null"]}
            inconclusive: {type: boolean, description: The score is between the two thresholds}
            stays_inconclusive: {type: boolean, description: It has been so for 10 s}
            models: {$ref: "#/components/schemas/Words", description: The models whose scores count now}
            health: {type: [string, "null"], description: A code for `problem`}
            problem: {type: [string, "null"]}
            faces: {type: array, items: {$ref: "#/components/schemas/Face"}}
    Face:
      type: object
      required: [id, box, state, score, reasons, in_sight, cues]
      properties:
        id: {type: integer}
        box:
          type: array
          items: {type: number}
          minItems: 4
          maxItems: 4
          description: Left, top, width and height, as fractions of the picture
        state: {type: string, enum: [checking, no_signs, suspect, cannot_tell]}
        score: {type: [number, "null"], minimum: 0, maximum: 1, description: Higher is more likely forged}
        reasons: {$ref: "#/components/schemas/Words"}
        in_sight: {type: boolean}
        inconclusive: {type: boolean, description: The score is between the two thresholds}
        too_small: {type: boolean}
        background: {type: boolean, description: A still photograph beside a live face. It does not set the state}
        cues: {type: array, items: {type: string, enum: [flicker, looped, still_picture]}}
    Challenge:
      type: object
      required: [participant, name, phase, spoken]
      properties:
        participant: {type: string}
        name: {type: string}
        phase: {type: string, enum: [asked, running, finished]}
        spoken: {type: boolean, description: "They have no page, so somebody must tell them the prompts"}
        prompt: {$ref: "#/components/schemas/Prompt"}
        result: {$ref: "#/components/schemas/Result"}
    Prompt:
      type: object
      required: [step, steps, action, words, seconds]
      properties:
        step: {type: integer, description: "Counted from 1, and 0 before the first action"}
        steps: {type: integer}
        action: {type: [string, "null"]}
        words: {type: string, description: What to say or show}
        seconds: {type: number}
    Result:
      type: object
      required: [outcome, words, advice, steps, signs, reasons]
      properties:
        outcome: {type: string, enum: [no_signs, signs, not_completed, declined]}
        words: {type: string}
        advice: {type: string}
        steps:
          type: array
          items:
            type: object
            required: [action, label, status]
            properties:
              action: {type: string}
              label: {type: string}
              status: {type: string, enum: [done, not_seen, skipped, not_asked]}
        signs: {$ref: "#/components/schemas/Words"}
        reasons: {$ref: "#/components/schemas/Words"}
    IncidentType:
      type: string
      enum:
        - warning.raised
        - warning.cleared
        - warning.reviewed
        - notice.raised
        - challenge.finished
        - guard.degraded
        - guard.recovered
    Incident:
      type: object
      required: [type, timestamp, data, trace]
      properties:
        type: {$ref: "#/components/schemas/IncidentType"}
        timestamp: {$ref: "#/components/schemas/Timestamp"}
        data:
          type: object
          required: [format_version, id, timestamp, type, room, participant, name, stream, model]
          properties:
            format_version: {const: 1}
            id: {type: string, description: One relay's ids sort in the order in which things happened}
            timestamp: {$ref: "#/components/schemas/Timestamp"}
            type: {type: string, enum: [warning, checked, status, verification, review]}
            room: {type: string, description: "It starts with `meeting-` for the window page and the extension"}
            participant: {type: string}
            name: {type: string}
            stream: {type: string}
            model: {type: string, description: Its name and the hash of its weights}
            time_s: {type: number, description: Media time}
            change: {type: string, enum: [raised, cleared], description: For a warning}
            face: {$ref: "#/components/schemas/Face", description: For a warning}
            faces: {type: array, items: {$ref: "#/components/schemas/Face"}, description: For a notice}
            problem: {type: [string, "null"], description: For the guard's status}
            code: {type: [string, "null"], description: A code for `problem`}
            cues: {$ref: "#/components/schemas/Words", description: "For a notice, the cues that are new"}
            models: {$ref: "#/components/schemas/Words", description: For a notice}
            source: {type: string, enum: [camera, screen]}
            warning: {type: string, description: "For a review, the id of the warning"}
            review: {$ref: "#/components/schemas/Review", description: "For a review, and a reviewed warning"}
            video: {type: integer, description: "In a meeting, the page's number for the video"}
            result: {$ref: "#/components/schemas/Result", description: For a challenge}
        trace:
          type: array
          description: The minute before, as pairs of seconds from the incident and score
          items: {type: array, items: {type: number}, minItems: 2, maxItems: 2}
    News:
      type: object
      description: It is neither logged nor sent again
      required: [type, timestamp, data]
      properties:
        type:
          type: string
          enum:
            - room.created
            - room.closed
            - participant.waiting
            - participant.joined
            - participant.left
            - challenge.progress
            - frame.checked
        timestamp: {$ref: "#/components/schemas/Timestamp"}
        data:
          type: object
          required: [room]
          properties:
            room: {type: string}
            participant: {type: string}
            name: {type: string}
            role: {$ref: "#/components/schemas/Role"}
            phase: {type: string, enum: [asked, running], description: For a challenge}
            spoken: {type: boolean, description: For a challenge}
            prompt: {$ref: "#/components/schemas/Prompt", description: For a challenge}
            format_version: {const: 1, description: For a frame}
            type: {const: checked, description: For a frame}
            stream: {type: string, description: For a frame}
            model: {type: string, description: For a frame}
            time_s: {type: number, description: For a frame}
            models: {$ref: "#/components/schemas/Words", description: For a frame}
            source: {type: string, enum: [camera, screen], description: For a frame}
            video: {type: integer, description: For a frame of a meeting}
            faces: {type: array, items: {$ref: "#/components/schemas/Face"}, description: For a frame}
    Summary:
      type: object
      required: [room, participants, incidents, has_earlier, incident_days, log_problem]
      properties:
        room: {type: string}
        title: {type: string}
        kind: {type: string, enum: [call, meeting, scan, watch]}
        operator: {type: string, description: Who created it}
        status: {$ref: "#/components/schemas/CallStatus"}
        closed: {type: boolean, description: Whether its links are void or expired}
        starts_at_s: {$ref: "#/components/schemas/Time"}
        started_at_s: {$ref: "#/components/schemas/Time"}
        ended_at_s: {$ref: "#/components/schemas/Time"}
        expires_s: {$ref: "#/components/schemas/Expiry"}
        verify_policy: {$ref: "#/components/schemas/VerifyPolicy"}
        participants: {type: array, items: {$ref: "#/components/schemas/Person"}, description: Everyone who was checked}
        audit:
          type: array
          description: Who did what to this call, oldest first
          items:
            type: object
            required: [timestamp, action, actor, room, target]
            properties:
              timestamp: {$ref: "#/components/schemas/Timestamp"}
              action: {type: string}
              actor: {type: string}
              room: {type: string}
              target: {type: string}
        incidents:
          type: array
          description: The last 200 warnings, notices and challenges, oldest first
          items:
            type: object
            required: [id, timestamp, type, participant, name, why, model]
            properties:
              id: {type: string}
              timestamp: {$ref: "#/components/schemas/Timestamp"}
              type: {$ref: "#/components/schemas/IncidentType"}
              participant: {type: string}
              name: {type: string}
              why: {type: string}
              review: *review
              model: {type: string}
        has_earlier: {type: boolean}
        incident_days: {type: number, description: "How long incidents are kept. At 0 none is listed"}
        log_problem: {type: [string, "null"], description: Why the incident log cannot be written}
