<?php

namespace VorpalBunny;

/** The broker has the request, and no reply came in time. A responder may have worked on it, or may still be. */
class NoReplyException extends Exception
{
}
